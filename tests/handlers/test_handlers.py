"""Users' code on real prefork workers, and the policies of all stages."""

import resource
from collections import Counter

import pytest

from hostwise import StageHalted
from hostwise._model.records import Entry
from tests.crawling.user_code import notes
from tests.support.fleet import finish
from tests.support.processes import eventually
from tests.support.web import Reply, page, redirect


def handlers(*names):
    return {name: f"tests.crawling.user_code:{name}" for name in names}


def attempts(fleet, url):
    return [note for note in notes(fleet.folder, "attempts") if note["url"] == url]


def test_functions_and_celery_tasks_get_every_fetched_page_and_may_enqueue(new_fleet, site):
    fleet = new_fleet(
        handlers=handlers("record", "as_task"),
        options={"record": {"index": "docs"}},
        policy={"default": {"continue_on_failure": True}},
        stage={"record": {"partitions": 2}},
    )
    russian = Reply(body="привет".encode("cp1251"), headers={"Content-Type": "text/html; charset=cp1251"})
    web, crawl = site({"/ru": russian, "/gone": Reply(404), "/moved": redirect("/more")}), fleet.crawl()
    crawl.enqueue(map(web.url, ["/ru", "/gone", "/moved", "/task-fails"]), meta={"source": "feed"})
    results = finish(crawl)

    fetched = sorted(map(web.url, ["/ru", "/more", "/enqueued", "/task-fails"]))
    pages = {note["url"]: note for note in notes(fleet.folder, "pages")}
    assert sorted(pages) == sorted(note["url"] for note in notes(fleet.folder, "tasks")) == fetched
    assert [pages[web.url("/ru")][key] for key in ("text", "meta", "options")] == [
        "привет",
        {"source": "feed"},
        {"index": "docs"},
    ]
    assert notes(fleet.folder, "tasks")[0]["task"].endswith("as_task")
    assert (results[web.url("/enqueued")].parent, results[web.url("/enqueued")].depth) == (web.url("/more"), 1)
    assert [(failure.stage, failure.url) for failure in crawl.failures()] == [("as_task", web.url("/task-fails"))]


def test_a_busy_handler_does_not_stall_fetching(new_fleet, site):
    fleet, web = new_fleet(handlers=handlers("held"), stage={"held": {"concurrency": 1}}), site()
    crawl = fleet.crawl()
    crawl.enqueue(web.urls(50))
    eventually(lambda: crawl.status().done == 50)
    assert (crawl.status().state, crawl.status().handling) == ("running", 50)
    (fleet.folder / "go").touch()
    assert crawl.wait(60).handling == 0


def test_without_a_policy_a_stage_halts_and_goes_on_after_the_fix_or_a_skip(new_fleet, site):
    fleet, web = new_fleet(handlers=handlers("troubled")), site()
    skipping, fixing = fleet.crawl(), fleet.crawl()
    for crawl in (skipping, fixing):
        crawl.enqueue([web.url("/raises"), *web.urls(5)])
        with pytest.raises(StageHalted, match="ValueError: cannot parse"):
            crawl.wait(60)
    assert len(attempts(fleet, web.url("/raises"))) == 2
    shown = fleet.cli("status", "--name", fixing.name).stdout
    assert "halted on" in shown
    assert "cannot parse \\x1b[31m" in shown
    assert "\x1b" not in shown + fleet.log.read_text()

    skipping.resume(skip=True)
    finish(skipping)
    assert len(attempts(fleet, web.url("/raises"))) == 2

    (fleet.folder / "fixed").touch()
    fixing.resume()
    finish(fixing)
    assert len(attempts(fleet, web.url("/raises"))) == 3
    assert all(len(attempts(fleet, url)) == 2 for url in web.urls(5))


def test_retries_double_and_then_the_failure_can_be_replayed(new_fleet, site):
    policy = {"troubled": {"max_retries": 3, "delay": "200ms", "max_delay": "400ms", "continue_on_failure": True}}
    fleet, web = new_fleet(handlers=handlers("troubled"), policy=policy), site()
    crawl = fleet.crawl()
    crawl.enqueue([url := web.url("/raises")])
    assert finish(crawl)[url].outcome == "fetched"
    times = [attempt["at"] for attempt in attempts(fleet, url)]
    assert all(b - a >= least for a, b, least in zip(times, times[1:], (0.2, 0.4, 0.4), strict=False))
    assert (len(times), fleet.state.marks.read([Entry(url)])[0].recent_failures) == (4, 0)
    assert "Stage troubled failed on it" in str(crawl.why(url))

    (fleet.folder / "fixed").touch()
    assert crawl.replay() == 1
    assert crawl.wait(60).failures == 0
    assert (len(attempts(fleet, url)), len(web.hits())) == (5, 1)


def test_an_elapsed_time_stop_survives_moving_to_another_worker(new_fleet, site):
    policy = {
        "troubled": {"class": "tests.crawling.user_code:for_a_second", "delay": "1h", "continue_on_failure": True}
    }
    fleet, web = new_fleet(workers=0, handlers=handlers("troubled"), policy=policy), site()
    first = fleet.start_worker("--set", "policy.troubled.delay=3s")
    crawl = fleet.crawl()
    crawl.enqueue([url := web.url("/raises")])
    eventually(lambda: attempts(fleet, url), timeout=90)
    crawl.pause()
    first.terminate()
    first.wait(60)
    fleet.start_worker()
    crawl.resume()
    assert crawl.wait(90).failures == 1
    assert len({attempt["pid"] for attempt in attempts(fleet, url)}) == len(attempts(fleet, url)) == 2


def test_a_page_that_kills_or_hangs_its_process_is_quarantined_the_third_time_and_alone(new_fleet, site):
    fleet, web = new_fleet(handlers=handlers("troubled"), stage={"troubled": {"timeout": "1s"}}), site()
    poison = [web.url("/kills"), web.url("/hangs")]
    fleet.run([*web.urls(10), *poison, web.url("/last")])
    runs = Counter(note["url"] for note in notes(fleet.folder, "attempts"))
    assert runs == dict.fromkeys([*web.urls(10), web.url("/last")], 1) | dict.fromkeys(poison, 3)
    assert {mark.url for mark in fleet.crawler.quarantined()} == set(poison)


def test_a_failing_links_stage_keeps_the_page_and_carries_on(new_fleet, site):
    fleet = new_fleet(dns={"resolver": "tests.crawling.broken_links:getaddrinfo"})
    web, crawl = site({"/": page("/a"), "/other": page("/b")}), fleet.crawl(depth=1)
    crawl.enqueue([web.url(), web.url("/other")])
    results = finish(crawl)
    assert (results[web.url()].outcome, web.url("/a") in results, web.url("/b") in results) == ("fetched", False, True)
    assert [(failure.stage, failure.url) for failure in crawl.failures()] == [("links", web.url())]
    crawl.replay(stage="links")
    assert web.url("/a") in finish(crawl)


def test_fetch_can_be_made_to_halt_and_keeps_the_url(new_fleet, site):
    fleet = new_fleet(policy={"fetch": {"max_retries": 0, "continue_on_failure": False}})
    web, crawl = site({"/0": [Reply(500), Reply()], "/2": Reply(500)}), fleet.crawl()
    crawl.enqueue(web.urls(4))
    with pytest.raises(StageHalted, match="HTTP 500"):
        crawl.wait(60)
    assert web.paths() == ["/0"]
    eventually(lambda: not fleet.crawler.hosts(web.host)[0].is_active)
    crawl.resume()
    with pytest.raises(StageHalted, match="/2"):
        crawl.wait(60)
    crawl.resume(skip=True)
    results = finish(crawl)
    assert [results[url].outcome for url in web.urls(4)] == ["fetched", "fetched", "gave_up", "fetched"]


def test_a_disk_that_fails_to_flush_halts_store(new_fleet, site):
    fleet = new_fleet(dns={"resolver": "tests.crawling.broken_flush:getaddrinfo"}, politeness={"delay": "100ms"})
    web, crawl = site({"*": page()}), fleet.crawl()
    crawl.enqueue(web.urls(40))
    with pytest.raises(StageHalted, match=r"cannot flush .*Input/output error; the last records in that file"):
        crawl.wait(60)
    assert crawl.status().waiting > 0

    crawl.resume()
    results = finish(crawl).values()
    assert {result.outcome for result in results} == {"fetched"}
    assert len({result.warc.file for result in results}) == 2


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux's prlimit")
def test_a_full_disk_halts_store_and_loses_nothing(new_fleet, site):
    fleet, web = new_fleet(), site({"*": page(*range(300))})
    (worker,) = fleet.worker_pids()
    resource.prlimit(worker, resource.RLIMIT_FSIZE, (20_000, resource.RLIM_INFINITY))
    crawl = fleet.crawl()
    crawl.enqueue(web.urls(40))
    with pytest.raises(StageHalted, match="stage store"):
        crawl.wait(60)
    assert crawl.status().waiting > 0

    resource.prlimit(worker, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY, resource.RLIM_INFINITY))
    crawl.resume()
    assert {result.outcome for result in finish(crawl).values()} == {"fetched"}
    assert {crawl.body(url).decode() for url in web.urls(40)} == {web.routes["*"].body}
