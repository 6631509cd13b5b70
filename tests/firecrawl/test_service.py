"""Firecrawl's own SDK against `hostwise serve`. One module, so that one service does for all."""

import base64
import ssl
import threading
import time

import pytest
import trustme
from firecrawl.v2.types import PaginationConfig, ScrapeOptions
from firecrawl.v2.utils.error_handler import FirecrawlError

from hostwise import Crawler
from hostwise._firecrawl.jobs import LIFETIME, Jobs
from tests.firecrawl.service import OFF_LIMITS, TOKEN
from tests.support.processes import eventually
from tests.support.programs import require_program
from tests.support.web import Reply, page, redirect

ARTICLE = """<html lang=fr><title>Thé</title><meta name=description content="All about tea">
<nav><a href="/menu">Menu</a></nav><main><h1>Thé</h1><p>See <a href="more#top">more</a>.</main>"""
APP = """<div id=app></div><script>
const show = text => app.append(text); show("by" + "script"); setTimeout(() => show(" and" + "late"), 1500)</script>"""
QUICKLY = {"poll_interval": 0.1, "fast_mode": True}


def echo(hit):
    return Reply(body=f"<p>cookie={hit.headers['Cookie']} key={hit.headers['X-Key']}")


def sitemap(*urls):
    entries = "".join(f"<url><loc>{url}</loc></url>" for url in urls)
    return Reply(body=f"<urlset>{entries}</urlset>", headers={"Content-Type": "application/xml"})


def paths(web, job):
    return sorted(document.metadata.url.removeprefix(web.origin) for document in job.data)


def failure(call, *arguments, **options):
    with pytest.raises(FirecrawlError) as caught:
        call(*arguments, **options)
    return caught.value.status_code, str(caught.value)


def completed(client, id):
    return eventually(lambda: (job := client.get_crawl_status(id)).status == "completed" and job, timeout=90, step=0.1)


def test_the_api_token_opens_only_the_api_and_nothing_else_does(service):
    flower, as_client = service.flower, {"anonymous": True, "headers": {"Authorization": f"Bearer {TOKEN}"}}
    assert flower.get("/v2/crawl/active", **as_client).json() == {"success": True, "crawls": []}
    for path in ("/crawls", "/api/hostwise/crawls", "/api/workers", "/v2x", f"/crawls?token={TOKEN}"):
        assert flower.get(path, **as_client).status_code == 401
    assert flower.request("POST", "/api/hostwise/peer", json={"urls": []}, **as_client).status_code == 403

    flower.read_token(eventually(lambda: "token=" in (printed := flower.log.read_text()) and printed))
    cookies = flower.get(f"/crawls?token={flower.token}", anonymous=True, allow_redirects=False).cookies
    assert flower.get("/crawls", anonymous=True, cookies=cookies).ok
    for way in ({}, {"anonymous": True}, {"anonymous": True, "cookies": cookies}, {"params": {"token": flower.token}}):
        answer = flower.get("/v2/crawl/active", **way)
        assert (answer.status_code, answer.json()["success"]) == (401, False)
    assert TOKEN not in flower.log.read_text()


def test_a_scrape_gives_each_format_from_the_end_of_its_redirects(client, site):
    latin = Reply(body=ARTICLE.encode("latin-1"), headers={"Content-Type": "text/html; charset=latin-1"})
    web = site({"/old": redirect("/tea/"), "/tea/": latin})
    document = client.scrape(web.url("/old"), formats=["markdown", "html", "rawHtml", "links"])
    assert document.markdown.strip() == f"# Thé\n\nSee [more]({web.url('/tea/more#top')})."
    assert (document.raw_html, document.warning) == (ARTICLE, None)
    assert document.html.startswith("<main>")
    assert document.links == [web.url("/menu"), web.url("/tea/more")]
    metadata = document.metadata
    assert (metadata.source_url, metadata.url, metadata.status_code) == (web.url("/old"), web.url("/tea/"), 200)
    assert (metadata.title, metadata.description, metadata.language) == ("Thé", "All about tea", "fr")
    assert "Menu" in client.scrape(web.url("/old"), only_main_content=False).markdown


def test_a_scrape_follows_a_meta_refresh_as_it_does_a_redirect(client, site):
    def refresh(target, frame="{}"):
        return Reply(body=frame.format(f'<meta http-equiv=Refresh content="0; URL={target}">'))

    other = site({"/": echo})
    web = site({"/": refresh("a"), "/a": refresh(other.url()), "/stays": refresh("a", "<noscript>{}</noscript>here")})
    document = client.scrape(web.url(), headers={"X-Key": "mine"})
    assert (document.metadata.source_url, document.metadata.url) == (web.url(), other.url())
    assert [hit.headers["X-Key"] for hit in web.hits()] == ["mine", "mine"]
    assert {hit.headers["X-Key"] for hit in other.hits()} == {None}
    assert client.scrape(web.url("/stays")).markdown.strip() == "here"


def test_max_age_decides_whether_a_page_is_asked_for_again(client, site):
    web = site({"/": [Reply(body="one"), Reply(body="two", headers={"ETag": '"2"'}), Reply(304, b"")]})
    documents = [client.scrape(web.url(), max_age=max_age) for max_age in (None, 60_000, 0, 0)]
    seen = [(one.markdown.strip(), one.metadata.cache_state, one.metadata.status_code) for one in documents]
    assert seen == [("one", "miss", 200), ("one", "hit", 200), ("two", "miss", 200), ("two", "miss", 200)]
    assert len(web.hits()) == 3


def test_calls_share_no_cookies_and_no_signed_pages(client, site):
    cookie = {"Set-Cookie": "who=first"}
    web = site({"/set": Reply(headers=cookie), "/enter": redirect("/inside", **cookie), "*": echo})

    def shown(path, **options):
        return client.scrape(web.url(path), **options).markdown.strip()

    shown("/set")
    assert shown("/a") == "cookie=None key=None"
    assert shown("/a", headers={"X-Key": "mine", "Cookie": "s=1"}) == "cookie=s=1 key=mine"
    assert shown("/b", headers={"X-Key": "mine"}) == "cookie=None key=mine"
    assert shown("/enter") == "cookie=who=first key=None"
    client.batch_scrape([web.url("/set")], **QUICKLY)
    assert {shown(path) for path in ("/a", "/b", "/inside")} == {"cookie=None key=None"}
    assert client.batch_scrape([web.url("/c")], **QUICKLY).data[0].markdown.strip() == "cookie=None key=None"


def test_a_clients_headers_stay_at_their_origin_and_the_operators_password_stays_at_home(client, crawler, site):
    other = site({"*": echo})
    web = site({"/": page("/a", other.url("/b")), "*": echo})
    client.scrape(other.url("/scraped"))
    job = client.crawl(web.url(), headers={"X-Key": "mine"}, allow_external_links=True, sitemap="skip", **QUICKLY)
    assert job.completed == 3
    assert [[hit.headers["X-Key"] for hit in one.hits()] for one in (web, other)] == [["mine"] * 2, [None] * 2]
    assert {hit.headers["Authorization"] for hit in web.log + other.log} == {None}
    assert "mine" not in str(crawler.crawl(f"firecrawl:{job.id}").meta)

    crawler.crawl("own").submit(web.url("/own")).get(60)
    assert web.hits("/own")[0].headers["Authorization"]


def test_nothing_that_a_client_sends_weakens_robots_txt_the_guard_or_tls(client, site):
    tls, hidden = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH), site(address=OFF_LIMITS)
    trustme.CA().issue_cert("127.0.99.1").configure_cert(tls)
    web = site({"/robots.txt": Reply(body="User-agent: *\nDisallow: /no"), "/out": redirect(hidden.url())})
    unknown = site(address="127.0.99.1", tls=tls)
    for url, status, word in (
        (web.url("/no"), 403, "robots.txt"),
        (hidden.url(), 403, OFF_LIMITS),
        (web.url("/out"), 403, OFF_LIMITS),
        (unknown.url(), 500, "certificate"),
        ("ftp://127.0.0.1/", 400, "only http"),
    ):
        found, message = failure(client.scrape, url, skip_tls_verification=True, proxy="auto")
        assert (found, word in message) == (status, True), message
    assert failure(client.map, hidden.url())[0] == 403
    assert (hidden.log, unknown.log, web.hits("/no")) == ([], [], [])
    assert "skipTlsVerification has no effect" in client.scrape(web.url(), skip_tls_verification=True).warning


def test_an_error_page_is_a_document_and_a_late_one_says_why(client, crawler, site):
    web = site({"/gone": Reply(404, "<h1>Lost"), "/slow": Reply(delay=0.5)})
    document = client.scrape(web.url("/gone"))
    assert (document.markdown.strip(), document.metadata.status_code) == ("# Lost", 404)
    assert client.scrape(web.url("/gone")).metadata.error
    assert failure(client.scrape, web.url("/slow"), timeout=100)[0] == 408
    crawler.block(web.host, "1h", reason="for repairs")
    status, message = failure(client.scrape, web.url("/later"), timeout=600_000)  # it must not wait that long
    assert (status, "for repairs" in message) == (408, True)


def test_what_is_not_done_is_refused_by_name_and_leaves_no_job(client, crawler, service, site):
    url, before = (web := site()).url(), len(crawler.crawls())
    for word, call in {
        "stealth": lambda: client.scrape(url, proxy="stealth"),
        "json": lambda: client.scrape(url, formats=[{"type": "json", "prompt": "the price"}]),
        "/v2/search": lambda: client.search("tea"),
        "ignoreRobotsTxt": lambda: client.start_crawl(url, ignore_robots_txt=True),
        "webhook": lambda: client.start_batch_scrape([url], webhook=url),
        "look-around": lambda: client.start_crawl(url, include_paths=["(?=a)"]),
        "one line": lambda: client.start_crawl(url, headers={"X-Key": "a\r\nb: c"}),
        "only http": lambda: client.start_crawl("ftp://127.0.0.1/"),
        "port is 0": lambda: client.start_batch_scrape([url, "http://127.0.0.1:0/"], ignore_invalid_urls=False),
    }.items():
        status, message = failure(call)
        assert (status in (400, 404), word in message) == (True, True), message
    for path in ("crawl/public", "crawl/none", "batch/scrape/%2e%2e", "crawl/a*b/errors", ""):
        assert service.call("GET", path).status_code == 404
    assert (len(crawler.crawls()), web.log) == (before, [])


def test_a_crawl_follows_what_its_options_allow(client, site):
    start = page("/blog/a", "/blog/b?x=1", "/blog/b?x=2", "/blog/logo.png", "/about")
    web = site({"/blog": start, "/blog/a": page("/blog/a/deep")})
    web.routes["/sitemap.xml"] = sitemap(web.url("/blog/listed"), web.url("/shop"))
    queries = ["/blog/b?x=1", "/blog/b?x=2"]
    for options, expected in (
        ({}, ["/blog/a", "/blog/a/deep", *queries, "/blog/listed"]),
        ({"sitemap": "only"}, ["/blog/listed"]),
        ({"sitemap": "skip", "max_discovery_depth": 1, "ignore_query_parameters": True}, ["/blog/a", "/blog/b"]),
        ({"crawl_entire_domain": True, "include_paths": ["^/about$", "^/blog/b$"]}, ["/about", *queries]),
        ({"crawl_entire_domain": True, "exclude_paths": ["blog/.*", "127"]}, ["/about", "/shop"]),
        ({"sitemap": "skip", "limit": 2}, ["/blog/a"]),
    ):
        job = client.crawl(web.url("/blog"), **options, **QUICKLY)
        assert paths(web, job) == sorted(["/blog", *expected]), options
        assert job.total == job.completed == len(job.data)
        assert client.get_crawl_errors(job.id).errors == []


def test_a_batch_accounts_for_every_url_and_pages_give_each_document_once(client, service, site):
    robots = Reply(body="User-agent: *\nDisallow: /no")
    web, other = site({"/robots.txt": robots, "/gone": Reply(404), "/moved": redirect("/0")}), site()
    good, bad = [*web.urls(55), *other.urls(55), web.url("/moved")], "http://127.0.0.1:0/"
    urls, options = [*good, web.url("/gone"), web.url("/no"), bad], {"fast_mode": True, "idempotency_key": "once"}
    started = client.start_batch_scrape(urls, **options)
    assert (started.invalid_urls, client.start_batch_scrape(urls, **options).id) == ([bad], started.id)
    eventually(lambda: service.call("GET", f"batch/scrape/{started.id}?limit=1").json()["status"] == "completed", 90)

    first = client.get_batch_scrape_status(started.id, PaginationConfig(auto_paginate=False))
    last = client.get_batch_scrape_status_page(first.next)
    assert (len(first.data), first.next.startswith(started.url), last.next) == (100, True, None)
    assert sorted(document.metadata.source_url for document in first.data + last.data) == sorted(good)
    errors = client.get_batch_scrape_errors(started.id)
    assert [(error.url, error.error) for error in errors.errors] == [(web.url("/gone"), "HTTP 404")]
    assert errors.robots_blocked == [web.url("/no")]


def test_a_cancelled_crawl_sends_no_more_and_keeps_what_it_has(client, site):
    cancelled = threading.Event()
    web = site({"/": page("/held", "/a", "/b"), "/held": lambda hit: cancelled.wait(90) and page("/c")})
    id = client.start_crawl(web.url(), sitemap="skip", fast_mode=True).id
    try:
        eventually(lambda: web.hits("/held"))
        assert [crawl.id for crawl in client.get_active_crawls().crawls] == [id]
        assert client.get_crawl_status(id).status == "scraping"
        assert client.cancel_crawl(id)
    finally:
        cancelled.set()
    job = eventually(lambda: (job := client.get_crawl_status(id)).total == job.completed and job)
    assert job.status == "cancelled"
    assert paths(web, job) == sorted(web.paths())
    assert "/c" not in web.paths()
    assert not client.cancel_crawl(client.crawl(web.url("/a"), sitemap="skip", **QUICKLY).id)


def test_a_map_lists_pages_without_fetching_them(client, site):
    web = site({"/": page("/about?from=home", "/logo.png", site().url()), "/docs": page("/docs/tea", "/about")})
    web.routes["/sitemap.xml"] = sitemap(*map(web.url, ["/docs/green-tea", "/docs/coffee"]))

    def mapped(path="/", **options):
        return [link.url.removeprefix(web.origin) for link in client.map(web.url(path), **options).links]

    assert mapped() == ["/", "/about", "/docs/coffee", "/docs/green-tea"]
    assert mapped(sitemap="skip", ignore_query_parameters=False) == ["/", "/about?from=home"]
    assert mapped(sitemap="only", limit=2) == ["/", "/docs/coffee"]
    assert mapped("/docs", search="green tea") == ["/docs/green-tea", "/docs/tea"]
    assert set(web.paths()) == {"/", "/docs", "/sitemap.xml", "/docs/sitemap.xml"}


def test_an_expired_job_leaves_no_key_and_no_file(client, crawler, service, site):
    web = site({"/": page("/a", **{"Set-Cookie": "who=me"})})
    job = client.crawl(web.url(), headers={"X-Key": "mine"}, **QUICKLY)
    assert abs(job.expires_at.timestamp() - time.time() - LIFETIME) < 600
    crawl, redis = crawler.crawl(f"firecrawl:{job.id}"), crawler._deployment.state.database.redis

    def traces():
        return [*redis.keys(f"*{crawl.id}*"), *service.out.rglob(f"*{crawl.id}*")]

    Jobs(crawler).erase_expired()
    assert {type(trace) is bytes for trace in traces()} == {True, False}
    # Erasing the other tests' jobs too would only take time.
    crawler.crawls = lambda: [crawl, crawler.crawl("own"), crawler.crawl("firecrawl:public")]
    Jobs(crawler, now=lambda: time.time() + LIFETIME).erase_expired()
    eventually(lambda: not traces())
    assert failure(client.get_crawl_status, job.id)[0] == 404
    assert {"own", "firecrawl:public"} <= {one.name for one in Crawler.crawls(crawler)}


def test_a_job_survives_a_restart(service, site):
    web = site({"/": page("/a", "/b"), "/a": [Reply(429, headers={"Retry-After": "3600"}), Reply()]})
    options = ScrapeOptions(formats=["rawHtml"], headers={"X-Key": "mine"}, fast_mode=True)
    id = service.client.start_crawl(web.url(), sitemap="skip", scrape_options=options).id
    eventually(lambda: web.hits("/a"))
    service.restart()
    assert service.client.get_crawl_status(id).status == "scraping"
    with Crawler(out=service.out) as crawler:
        crawler.unblock(web.host)
    job = completed(service.client, id)
    assert paths(web, job) == ["/", "/a", "/b"]
    assert all(document.raw_html and not document.markdown for document in job.data)
    assert {hit.headers["X-Key"] for hit in web.hits()} == {"mine"}


def test_a_browser_is_used_when_it_is_asked_for_or_the_page_is_empty_without(client, site):
    require_program("chromium")
    web = site({"/": Reply(body=APP)})
    plain = client.scrape(web.url(), fast_mode=True)
    assert ("byscript" in plain.markdown, "scripts were not run" in plain.warning) == (False, True)
    document = client.scrape(web.url(), formats=["markdown", "screenshot"], wait_for=2000, timeout=120_000)
    assert (document.markdown.strip(), document.warning) == ("byscript andlate", None)
    assert base64.b64decode(document.screenshot.removeprefix("data:image/png;base64,")).startswith(b"\x89PNG")
    assert "byscript" in client.scrape(web.url()).markdown
    assert "byscript" in client.crawl(web.url(), poll_interval=0.2).data[0].markdown


def test_a_button_is_clicked_as_often_as_the_actions_say(client, site):
    require_program("chromium")
    web = site({"/": Reply(body="<p id=rows>row</p><button onclick='rows.append(` more`)'></button>")})
    actions = [{"type": "click", "selector": "button"}] * 2
    assert client.scrape(web.url(), actions=actions, timeout=120_000).markdown.strip() == "row more more"
