"""The fixture that users get, through its entry point."""

import os

import pytest

from hostwise import Crawler, Result, StageHalted, UsageError
from hostwise.testing import Harness, Reply, redirect, run_handler
from tests.testing import shop

SHOP = "https://shop.test"


@pytest.fixture
def hostwise_settings(tmp_path, monkeypatch):
    (tmp_path / "hostwise.toml").write_text('redis = "unix:///nowhere"\nstorage.url = "s3://real"\nnonsense = 1\n')
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOSTWISE_HTTP__USER_AGENT", "real")
    return {"handlers": {"shop": "tests.testing.shop:products"}, "options": {"shop": {"currency": "EUR"}}}


def test_an_application_runs_unchanged_against_scripted_sites(hostwise_harness):
    harness, cookie = hostwise_harness, {"Set-Cookie": "visit=1; Secure"}
    routes = {
        "/": Reply(body='<a href="/lamp"></a><a href="https://other.test/"></a>', headers=cookie),
        "/lamp": [Reply(429), Reply(500), "<h1>Lämp</h1>"],
    }
    site = harness.site(routes, origin=SHOP)
    with Crawler("unix:///nowhere/redis.sock") as own:
        own.crawl("shop", on_finished=shop.note.s("crawl")).enqueue([SHOP])
    harness.wait()
    crawl, hit = harness.crawler.crawl("shop"), site.hits()[-1]
    assert [(item["name"], item["_url"]) for item in crawl.items()] == [("Lämp", f"{SHOP}/lamp")]
    assert (hit.headers["Host"], hit.headers["Cookie"]) == ("shop.test", "visit=1")
    assert hit.headers["User-Agent"].startswith("hostwise/")
    assert crawl.result("https://other.test/").outcome == "refused"
    assert crawl.result(site.url()).id == Result(site.url()).id
    assert len(run_handler(shop.products, crawl.page(site.url())).requests) == 2
    assert shop.heard.pop() == "crawl: finished"

    # Callbacks follow redirects, read bodies and submit more.
    shop.heard.clear()
    second = harness.site({"/": redirect("/next"), "/next": "https://unscripted.test/"})
    shop.save(second.url())
    harness.wait()
    assert shop.heard[0] == "https://unscripted.test/"
    assert "no scripted site stands in for https://unscripted.test" in shop.heard[1]

    # Whoever's bug it is, it comes out in the test.
    harness.crawler.crawl("saved").submit(second.url(), link=shop.broken.s())
    with pytest.raises(LookupError, match="a bug in the callback"):
        harness.wait()
    second.routes["/bug"] = [lambda hit: 1 / 0, "mended"]
    harness.crawler.crawl("saved").enqueue([second.url("/bug")])
    with pytest.raises(ZeroDivisionError):
        harness.wait()
    site.routes |= {"/more": '<a href="/bare"></a>', "/bare": "no heading"}
    crawl.enqueue([site.url("/more")])
    with pytest.raises(StageHalted, match="IndexError"):
        harness.wait()
    with pytest.raises(UsageError, match="has a site already"):
        harness.site(origin=SHOP.upper())

    harness.close()
    assert [name for name in os.environ if "HOSTWISE" in name] == ["HOSTWISE_HTTP__USER_AGENT"]
    with pytest.raises(UsageError, match="nonsense"):
        shop.save(second.url())


def test_a_harness_that_cannot_start_leaves_the_environment_as_it_was(tmp_path):
    before = dict(os.environ)
    for settings, named in [({"redis": "unix:///nowhere"}, "its own `redis`"), ({"handlers": {"a": "no:b"}}, "no:b")]:
        with pytest.raises(UsageError, match=named):
            Harness(tmp_path, **settings)
    assert os.environ == before
