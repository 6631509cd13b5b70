"""Signatures and purposes on a real fleet."""

import csv
import gzip
import json

import pyarrow.parquet
import pytest
from http_message_signatures import InvalidSignature

from hostwise import HostwiseError, Request, UsageError
from tests.manners.conftest import SLOW, STOCK, USERS_OWN
from tests.manners.verifying import proven_keys, verified_request
from tests.monitor.serving import flower_in
from tests.support.fleet import finish, hostwise, read_results
from tests.support.programs import require_program
from tests.support.web import Reply, page, redirect

TDMREP = "/.well-known/tdmrep.json"
NOAI = '<meta name="robots" content="noai">'
NO_AI = {"ai-input": False, "ai-train": False}


def signature_of(fleet, hit):
    return verified_request([fleet.keys[0].jwk], f"http://{hit.headers['Host']}/", hit.headers).parameters


def archive_of(fleet):
    """Files that are still being written count too."""
    return b"".join(gzip.decompress(path.read_bytes()) for path in fleet.out.rglob("*.warc.gz")).decode("latin-1")


def robots(*lines):
    return Reply(body="\n".join(["User-agent: *", *lines]))


def tdmrep(**rules):
    return Reply(body=json.dumps([{"location": f"/{path}", "tdm-reservation": one} for path, one in rules.items()]))


@pytest.mark.parametrize("address", [None, STOCK, USERS_OWN], ids=["fast", "stock", "own"])
def test_every_kind_of_request_is_signed(fleet, site, address):
    other = site({"/rules": robots()})
    routes = {"/robots.txt": redirect(other.url("/rules")), "/": page("/moved"), "/moved": redirect(other.url())}
    web, crawl = site(routes, address=address), fleet.crawl(depth=1, scope="any", purpose="ai-train")
    crawl.authorize(web.origin, login="tests.identity.logins:form", secrets={"user": "ann"})
    crawl.enqueue([web.url(), Request(web.url("/post"), method="POST", json={})])
    assert crawl.wait(60).outcomes == {"fetched": 3, "redirected": 1}

    assert {hit.path for hit in web.log} == {"/robots.txt", TDMREP, "/login", "/", "/moved", "/post"}
    hits = web.log + other.log
    assert len({signature_of(fleet, hit)["nonce"] for hit in hits}) == len(hits)
    archive, home = archive_of(fleet), web.hits("/")[0]
    assert home.headers["Signature-Input"] in archive
    assert not any(hit.headers["Signature"] in archive for hit in hits)


def test_a_slow_host_keeps_its_connection_and_gets_a_fresh_signature(fleet, site):
    web = site(address=SLOW)
    fleet.run([web.url()])
    first, second = web.log
    assert first.connection == second.connection
    assert signature_of(fleet, second)["created"] >= signature_of(fleet, first)["created"] + 3


def test_flower_shows_anyone_the_directory_signed_by_each_key_for_its_own_origin(fleet):
    path = "/.well-known/http-message-signatures-directory"
    with flower_in(fleet.folder, "--set=flower.url_prefix=/f", prefix="/f") as flower:
        assert flower.get("/crawls", anonymous=True).status_code == 401
        assert flower.request("HEAD", path, anonymous=True).ok
        assert flower.request("POST", path, anonymous=True).status_code == 405
        flower.url = flower.url.removesuffix("/f")
        answer = flower.get(path, anonymous=True, headers={"Host": "mirror.test"})
    assert answer.headers["Content-Type"] == "application/http-message-signatures-directory+json"
    assert proven_keys(answer.headers, answer.text) == [key.id for key in fleet.keys]
    with pytest.raises(InvalidSignature):
        proven_keys(answer.headers, answer.text, "https://mirror.test")


# Each page that says no to training: its headers, its markup, its usage, and the words in its reason.
OPT_OUTS = {
    "/signal": ({}, "", {"search": True, "ai-train": False}, "Content-Signal in robots.txt"),
    "/usage": ({}, "", {"ai-train": False}, "Content-Usage in robots.txt"),
    "/h/signal": ({"Content-Signal": "ai-train=no"}, "", {"ai-train": False}, "Content-Signal header"),
    "/usage/ok/h": ({"Content-Usage": "train-ai=n"}, "", {"ai-train": False}, "Content-Usage header"),
    "/free/h": ({"TDM-Reservation": "1"}, "", NO_AI, "tdm-reservation header"),
    "/h/robots": ({"X-Robots-Tag": "noimageai", "Content-Type": "image/png"}, "", NO_AI, "X-Robots-Tag"),
    "/meta": ({}, NOAI, NO_AI, "robots meta tag"),
    "/meta/tdm": ({"TDM-Reservation": "0"}, "<meta name=tdm-reservation content=1>", NO_AI, "tdm-reservation meta"),
}
ALLOWED = {
    "/silent": ({}, "", {}),
    "/usage/ok/": ({}, "", {"ai-train": True}),
    "/later": ({"TDM-Reservation": "1"}, "<meta name=tdm-reservation content=0>", dict.fromkeys(NO_AI, True)),
}


@pytest.fixture
def opinionated(site):
    rules = ["Content-Signal: /signal search=yes, ai-train=no", "Content-Usage: /usage train-ai=n"]
    web = site({"/robots.txt": robots(*rules, "Content-Usage: /usage/ok/ train-ai=y"), TDMREP: tdmrep(mined=1, free=0)})
    for path, (headers, markup, *_) in (OPT_OUTS | ALLOWED).items():
        body = f"{markup}<body>text of {web.url(path)}.<img src=/img{path}><a href=/from{path}>"
        web.routes[path] = Reply(body=gzip.compress(body.encode(), 0), headers={"Content-Encoding": "gzip", **headers})
    web.all = [web.url(path) for path in (*OPT_OUTS, *ALLOWED, "/mined")]
    return web


def test_without_a_purpose_usage_is_recorded_at_no_extra_request_and_exported(fleet, opinionated, tmp_path):
    web, crawl = opinionated, fleet.crawl()
    crawl.enqueue(web.all)
    results = finish(crawl)
    usage = {web.url(path): case[2] for path, case in (OPT_OUTS | ALLOWED).items()} | {web.url("/mined"): {}}
    assert {url: (result.outcome, result.usage) for url, result in results.items()} == {
        url: ("fetched", said) for url, said in usage.items()
    }
    assert len(web.log) == len(web.all) + 1
    assert "search=yes, ai-train=no, with Content-Signal in robots.txt" in str(crawl.why(web.url("/signal")))

    for kind in ("jsonl", "csv", "parquet"):
        crawl.export(tmp_path / kind, format=kind)
    assert {row["url"]: row["usage"] for row in map(json.loads, (tmp_path / "jsonl").read_text().splitlines())} == usage
    table = pyarrow.parquet.ParquetFile(tmp_path / "parquet").read().to_pylist()
    for rows in (csv.DictReader((tmp_path / "csv").read_text().splitlines()), table):
        assert {row["url"]: json.loads(row["usage"]) for row in rows} == usage


def test_a_purpose_is_obeyed_and_nothing_of_the_page_is_kept(fleet, opinionated):
    web, crawl = opinionated, fleet.crawl(purpose="ai-train", depth=1, requisites=True)
    crawl.enqueue(web.all)
    results, archive = finish(crawl), archive_of(fleet)
    for path, (_, _, usage, words) in (OPT_OUTS | {"/mined": (None, None, NO_AI, "tdmrep.json")}).items():
        result = results[web.url(path)]
        assert (result.outcome, result.usage, result.warc, result.digest) == ("disallowed", usage, None, None)
        assert words in result.reason
        assert bool(web.hits(path)) == (path not in ("/signal", "/usage", "/mined"))
        assert f"text of {result.url}." not in archive
    assert all(f"text of {web.url(path)}." in archive for path in ALLOWED)
    followed = {path for path in web.paths() if path.startswith(("/img", "/from"))}
    assert followed == {kind + path for kind in ("/img", "/from") for path in ALLOWED}
    assert "was not kept: ai-train is disallowed by noai" in str(crawl.why(web.url("/meta")))

    # Other crawls go by their own purposes, and share the file.
    assert {result.outcome for result in fleet.run(web.all, purpose="search").values()} == {"fetched"}
    both = fleet.run(web.all, purpose=["search", "ai-input"])
    assert {url for url, result in both.items() if result.outcome == "disallowed"} == {
        web.url(path) for path in ("/free/h", "/h/robots", "/meta", "/meta/tdm", "/mined")
    }
    assert len(web.hits(TDMREP)) == 1


def test_a_purpose_on_the_command_line_is_obeyed_even_where_robots_txt_is_not(site, tmp_path):
    web = site({"/robots.txt": robots("Disallow: /", "Content-Signal: /no ai-train=no")})
    flags = ["--purpose=ai-train", "--set=robots.obey=false", "--allow-private", "--delay=0"]
    hostwise("crawl", web.url("/no"), web.url("/yes"), *flags, cwd=tmp_path)
    assert read_results(tmp_path / "out")[web.url("/no")]["usage"] == {"ai-train": False}
    assert web.paths() == [TDMREP, "/yes"]


def test_an_unknown_purpose_is_refused(fleet):
    with pytest.raises(UsageError, match=r"purpose.*'search', 'ai-input' or 'ai-train'"):
        fleet.crawl(purpose="training")


def unchanged(markup="", first=None, later=None):
    def answer(hit):
        if hit.headers["If-None-Match"]:
            return Reply(304, b"", later or {})
        return Reply(body=f"{markup}<p>text", headers={"ETag": '"1"', **(first or {})})

    return answer


def test_usage_outlives_a_304_and_a_failed_refresh_and_follows_new_headers(fleet, site):
    no, yes = {"Content-Usage": "train-ai=n"}, {"Content-Usage": "train-ai=y"}
    routes = {"/meta": unchanged(NOAI), "/header": unchanged(first=no), "/relents": unchanged(first=no, later=yes)}
    web, crawl = site(routes | {"/fails": [Reply(body=NOAI), Reply(403)]}), fleet.crawl()
    crawl.enqueue(map(web.url, web.routes))
    for _ in range(2):
        crawl.wait(60)
        assert crawl.refresh() == 4
    assert {url.removeprefix(web.origin): (one.status, one.usage) for url, one in finish(crawl).items()} == {
        "/meta": (304, NO_AI),
        "/header": (304, {"ai-train": False}),
        "/relents": (304, {"ai-train": True}),
        "/fails": (403, NO_AI),
    }


def test_a_page_that_opts_out_later_loses_its_copy(fleet, site):
    web = site({"/304": unchanged(later={"TDM-Reservation": "1"}), "/200": [page(), Reply(body=NOAI), page()]})
    crawl, urls = fleet.crawl(purpose="ai-input"), [web.url("/304"), web.url("/200")]
    crawl.enqueue(urls)
    assert crawl.wait(60).outcomes == {"fetched": 2}
    crawl.refresh()
    assert crawl.wait(60).outcomes == {"disallowed": 2}
    assert not list(crawl.pages())
    for url in urls:
        with pytest.raises(HostwiseError, match="no body is stored"):
            crawl.body(url)
    assert crawl.submit(urls[1]).get(60).outcome == "fetched"


def test_a_crawl_whose_purpose_changes_judges_its_pages_again(fleet, site):
    web = site({TDMREP: tdmrep(mined=1), "/meta": unchanged(NOAI), "/deep": unchanged(f"<body>{NOAI}")})
    crawl = fleet.crawl()
    crawl.enqueue(map(web.url, ["/mined", "/meta", "/deep", "/silent"]))
    assert crawl.wait(60).outcomes == {"fetched": 4}
    assert fleet.crawler.crawl(crawl.name, purpose="ai-train").wait(60).outcomes == {"disallowed": 3, "not_modified": 1}
    assert fleet.crawler.crawl(crawl.name, purpose=None).wait(60).outcomes == {"fetched": 3, "not_modified": 1}


def test_a_ticket_hears_of_an_opt_out_at_the_end_of_its_redirects(fleet, site):
    target = site({"/robots.txt": robots("Content-Signal: search=no")})
    web = site({"/": redirect(target.url(), Content_Usage="search=n")})
    result = fleet.crawl(purpose="search").submit(web.url()).get(60)
    assert (result.url, result.outcome, result.usage) == (target.url(), "disallowed", {"search": False})
    assert (web.paths(), target.paths()) == (["/"], [])


def test_a_sitemap_leads_to_the_allowed_pages_of_a_site_that_says_no(fleet, site):
    web = site({"/robots.txt": robots("Content-Usage: train-ai=n", "Content-Usage: /ok train-ai=y")})
    listed = "".join(f"<url><loc>{web.url(path)}</loc></url>" for path in ("/ok", "/no"))
    web.routes["/sitemap.xml"] = Reply(body=f"<urlset>{listed}</urlset>", headers={"Content-Type": "text/xml"})
    fleet.run([web.url()], sitemaps=True, purpose="ai-train")
    assert web.paths() == ["/sitemap.xml", TDMREP, "/ok"]


def test_tdmrep_is_waited_for_only_while_it_may_be_there(fleet, site):
    cases = {
        ("disallowed", 2): {TDMREP: [Reply(503), tdmrep(page=1)]},
        ("disallowed", 1): {TDMREP: redirect("/moved"), "/moved": tdmrep(page=1)},
        ("fetched", 4): {TDMREP: Reply(429)},
        ("fetched", 1): {TDMREP: Reply(500)},
        ("fetched", 0): {"/robots.txt": robots("Disallow: /.well-known/")},
    }
    sites = [site(routes) for routes in cases.values()]
    results = fleet.run([web.url("/page") for web in sites], purpose="ai-train")
    assert [(results[web.url("/page")].outcome, len(web.hits(TDMREP))) for web in sites] == list(cases)
    assert fleet.crawler.incidents(sites[0].host)[0].cause == "HTTP 503 for tdmrep.json"


def test_a_price_is_reported_and_never_paid(fleet, site):
    routes = {"/paid": Reply(402, headers={"crawler-price": "USD 0.01"}), "/other": Reply(402)}
    web = site(routes | {"/robots.txt": robots("Content-Signal: ai-train=no")})
    results = fleet.run(map(web.url, routes))
    paid = results[web.url("/paid")]
    assert (paid.outcome, "USD 0.01" in paid.reason, paid.usage) == ("denied", True, {"ai-train": False})
    assert (results[web.url("/other")].outcome, sorted(web.paths())) == ("http_error", ["/other", "/paid"])


def test_a_rendered_pages_requests_are_signed_and_keep_to_the_purpose(fleet, site):
    require_program("chromium")
    code = "for (const p of ['/open', '/shut']) fetch(p).then(r => r.text()).then(t => document.body.append(t))"
    web = site({"/": Reply(body=f"<body><script>{code}</script>"), "/open": Reply(body="for all")})
    web.routes["/shut"] = Reply(body="reserved", headers={"TDM-Reservation": "1"})
    crawl = fleet.crawl(render="always", purpose="ai-train")
    text = crawl.page(crawl.submit(web.url()).get(120)).text
    assert ("for all" in text, "reserved" in text) == (True, False)
    assert {hit.path for hit in web.hits() if signature_of(fleet, hit)} == {TDMREP, "/", "/open", "/shut"}
