"""`hostwise crawl` and its companions, on an embedded state."""

import csv
import io
import json
import re
import ssl

import pytest
import trustme

from tests.support.fleet import QUICK, hostwise, read_results, write_settings
from tests.support.forked import forked_hostwise
from tests.support.processes import eventually, free_port
from tests.support.web import Reply, page, redirect


@pytest.fixture
def run(tmp_path):
    write_settings(tmp_path, QUICK)
    return lambda *arguments, **options: forked_hostwise(*arguments, cwd=tmp_path, **options)


def test_a_crawl_writes_a_line_for_each_url_and_the_same_command_repeats_nothing(run, site, tmp_path):
    web = site({"/": page("/old", "/gone"), "/old": redirect("/new"), "/gone": Reply(404)})
    done = hostwise("crawl", web.url(), "--depth", 1, "--out", "archive", cwd=tmp_path)  # started as a user would
    assert "4 URLs" in done.stdout
    assert "2 fetched, 1 redirected, 1 dead" in done.stdout
    results = read_results(tmp_path / "archive")
    row = results[web.url("/new")]
    fields = ("outcome", "status", "reason", "attempts", "depth", "parent", "content_type", "meta")
    assert [row[field] for field in fields] == ["fetched", 200, None, 1, 1, web.url("/old"), "text/html", {}]
    assert row["fetched_at"].endswith("Z")
    assert (tmp_path / "archive" / row["warc"]["file"]).exists()

    run("crawl", web.url(), "--depth", 1, "--out", "archive")
    assert read_results(tmp_path / "archive") == results
    assert len(web.hits()) == 4

    (tmp_path / "archive").rename(tmp_path / "moved")
    assert run("cat", web.url("/old"), "--out", "moved").stdout == "ok"
    assert run("export", "--out", "moved").stdout == (tmp_path / "moved/results.jsonl").read_text()
    run("crawl", "--refresh", "--out", "moved")
    assert read_results(tmp_path / "moved")[web.url()]["outcome"] == "not_modified"


def test_a_private_address_is_refused_until_the_flag_allows_it(site, tmp_path):
    web, other = site(), site()
    web.routes["/"] = redirect(other.url())
    assert "--allow-private" in forked_hostwise("crawl", web.url(), cwd=tmp_path).stdout
    assert read_results(tmp_path / "out")[web.url()]["outcome"] == "refused"
    assert not web.log

    forked_hostwise("crawl", web.url(), "--set", f"allow_private={web.address}/32", cwd=tmp_path)
    results = read_results(tmp_path / "out")
    assert (results[web.url()]["outcome"], results[other.url()]["outcome"]) == ("redirected", "refused")
    assert not other.log


def test_a_ca_bundle_a_proxy_and_a_users_adapter_carry_the_requests(run, site, tmp_path):
    def serving(authority, address):
        authority.issue_cert(address).configure_cert(context := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER))
        return site(address=address, tls=context)

    (ours := trustme.CA()).cert_pem.write_to_path(tmp_path / "ca.pem")
    trusted, stranger = serving(ours, "127.0.208.1"), serving(trustme.CA(), "127.0.208.2")
    (tmp_path / "mine.py").write_text(
        "from requests.adapters import HTTPAdapter\n"
        "class Stamping(HTTPAdapter):\n"
        "    def send(self, request, **options):\n"
        "        request.headers['X-Stamp'] = 'mine'\n"
        "        return super().send(request, **options)\n"
    )
    proxy, direct = site(), site()
    by_proxy, by_adapter = (
        f'hosts."far.test".http.proxy={proxy.origin}',
        f'hosts."{direct.host}".http.adapter=mine:Stamping',
    )
    urls = (trusted.url(), stranger.url(), "http://far.test/page", direct.url())
    run("crawl", *urls, "--set", "http.ca_bundle=ca.pem", "--set", by_proxy, "--set", by_adapter)
    results = read_results(tmp_path / "out")
    assert results[trusted.url()]["outcome"] == "fetched"
    assert "certificate" in results[stranger.url()]["reason"]
    assert not stranger.log
    assert proxy.paths() == ["http://far.test/robots.txt", "http://far.test/page"]
    assert direct.hits()[0].headers["X-Stamp"] == "mine"


def test_a_spreadsheets_list_goes_in_and_safe_exports_come_out(run, site, tmp_path):
    web = site({"/a": Reply(headers={"Content-Type": "=cmd|calc"})})
    rows = f"My links\r\n\r\nName;Link\r\nÄ;{web.url('/a')}\r\nbad;not a url\r\nB;{web.url('/..%2f..%2fb')}\r\n"
    (tmp_path / "list.csv").write_bytes(rows.encode("utf-16"))
    assert "line 5" in run("crawl", "--from", "list.csv").stderr
    assert read_results(tmp_path / "out")[web.url("/a")]["meta"] == {"Name": "Ä"}

    exported = list(csv.DictReader(io.StringIO(run("export", "--format", "csv").stdout.lstrip("\ufeff"))))
    assert len(exported) == 2
    assert not any(cell.startswith("=") for row in exported for cell in row.values())
    run("export", "--format", "files", "--to", "pages")
    assert [file.read_text() for file in (tmp_path / "pages").rglob("*") if file.is_file()] == ["ok", "ok"]


def test_enqueue_reads_stdin_a_later_crawl_runs_it_and_anothers_refresh_probes_what_was_dead(run, site, tmp_path):
    url = site({"/": [Reply(404), Reply()]}).url()
    receipt = json.loads(run("enqueue", "--from", "-", "--name", "n", "--json", input=f"{url}\n{url}\n").stdout)
    assert (receipt["accepted"], receipt["duplicates"], receipt["rejected"]) == (1, 1, [])
    assert json.loads(run("status", "--json").stdout)["waiting"] == 1
    run("crawl")
    assert [(row["url"], row["outcome"]) for row in read_results(tmp_path / "out").values()] == [(url, "dead")]
    run("crawl", url, "--name", "second", "--refresh")
    assert read_results(tmp_path / "out")[url]["outcome"] == "fetched"


def test_an_empty_list_is_a_mistake(run):
    assert "holds no URL" in run("crawl", "--from", "-", input="# nothing yet\n", expect=2).stderr


def test_work_beyond_max_wait_exits_3_and_a_time_limit_expires_it(run, site, tmp_path):
    web = site({"/": [Reply(429, headers={"Retry-After": "7200"}), Reply()]})
    # Progress is shown twice a second, so the crawl must go on for a while after the 429.
    other = site({"/": lambda _: eventually(web.hits) and Reply(delay=1)})
    done = run("crawl", web.url(), other.url(), expect=3)
    assert f"{web.host} is paused until" in done.stderr
    assert f"The next work, for {web.host} (HTTP 429 with Retry-After)," in done.stderr
    assert "Resume with the same command after" in done.stderr
    assert list(read_results(tmp_path / "out")) == [other.url()]

    run("crawl", web.url(), "--time-limit", "1s")
    assert read_results(tmp_path / "out")[web.url()]["outcome"] == "expired"
    run("unblock", web.host)
    run("crawl", web.url())
    assert read_results(tmp_path / "out")[web.url()]["outcome"] == "fetched"
    assert len(web.hits()) == 2


def test_a_halt_exits_4_and_resume_and_reprocess_go_on_under_the_same_flags(run, site, tmp_path):
    web, handler = site(), tmp_path / "mine.py"
    handler.write_text("def index(page):\n    raise RuntimeError('not yet')\n")
    assert "RuntimeError: not yet" in run("crawl", web.url(), "--set", "handlers.index=mine:index", expect=4).stderr
    assert json.loads(run("status", "--json").stdout)["halts"][0]["stage"] == "index"
    handler.write_text("def index(page):\n    yield {'version': 1}\n")
    run("resume")
    assert json.loads(run("export", "--items").stdout)["version"] == 1
    handler.write_text("def index(page):\n    yield {'version': 'mended'}\n")
    assert "Queued 1 page" in run("reprocess").stdout
    assert (json.loads(run("export", "--items").stdout)["version"], len(web.hits())) == ("mended", 1)


@pytest.mark.parametrize(
    ("arguments", "status", "named"),
    [
        (["crawl", "http://a.test/", "--set", "politeness.delay=soon"], 2, "politeness.delay"),
        (["crawl", "http://a.test/", "--config", "absent.toml"], 2, "absent.toml"),
        (["crawl", "--from", "absent.txt"], 2, "absent.txt"),
        (["crawl", "http://a.test/", "--set", "handlers.x=absent:f"], 2, "handlers.x"),
        (["crawl", "http://a.test/", "--time-limit", "soon"], 2, "--time-limit"),
        (["crawl", "http://a.test/", "--out", "hostwise.toml"], 2, "hostwise.toml"),
        (["crawl"], 2, "nothing to crawl"),
        (["status"], 2, "no crawl has run"),
        (["status", "--redis", f"redis://127.0.0.1:{free_port()}"], 1, "cannot use Redis"),
    ],
    ids=range(9),
)
def test_a_mistake_gives_one_clear_line_and_starts_nothing(run, tmp_path, arguments, status, named):
    (line,) = run(*arguments, expect=status).stderr.splitlines()
    assert named in line
    assert not (tmp_path / "out").exists()


def test_a_ca_bundle_that_is_not_pem_is_a_bad_setting(run, site, tmp_path):
    (tmp_path / "ca.der").write_bytes(b"0\x82\x01\x0a")
    assert (
        "no certificate in PEM format" in run("crawl", site().url(), "--set", "http.ca_bundle=ca.der", expect=2).stderr
    )


def test_pages_that_wait_for_a_removed_handler_are_named_and_can_be_skipped(run, site):
    web = site()
    urls = [web.url(f"/{number}/raises") for number in range(3)]
    policy = ("--set", "policy.old.max_retries=1", "--set", "policy.old.delay=1h", "--set", "policy.old.max_delay=1h")
    run("crawl", *urls, "--set", "handlers.old=tests.crawling.user_code:troubled", *policy, expect=3)
    assert re.search(r"It waits for handler old until .* UTC; attempt 1 failed", run("why", urls[0]).stdout)
    # Without the handler in its own settings, but the last worker had it.
    assert json.loads(run("resume", "--skip", "--json").stdout)["handling"] == 3

    assert "handler old, which the settings no longer have" in run("crawl", "--max-wait", "2h", expect=2).stderr
    status = json.loads(run("resume", "--skip", "--json").stdout)
    assert (status["state"], status["failures"]) == ("finished", 3)


def test_each_crawl_keeps_its_own_flags_until_it_is_deleted(run, site, tmp_path):
    web = site()
    run("crawl", web.url("/a"), "--name", "a")
    run("crawl", web.url("/b"), "--name", "b", "--set", "http.auth=bob:password-of-b")
    run("retry", web.url("/a"), "--name", "a")
    run("resume", "--name", "a")
    assert [hit.headers.get("Authorization") for hit in web.hits() if hit.path == "/a"] == [None, None]

    def copies():
        files = (path for path in (tmp_path / "out").rglob("*") if path.is_file())
        return [path for path in files if b"password-of-b" in path.read_bytes()]

    assert len(copies()) == 1
    run("delete", "--name", "b")
    assert copies() == []
