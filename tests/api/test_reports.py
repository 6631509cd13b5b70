"""Reports name each request, and say what the workers really do."""

from datetime import timedelta

import msgspec
import pytest

from hostwise import Crawler, Request, StageHalted, UsageError
from hostwise._core.state.fleet import WorkerRecord
from hostwise._core.state.meters import Reading
from hostwise._model.records import StageFailure
from tests.support.fleet import fleet_of
from tests.support.processes import eventually
from tests.support.web import Reply, redirect


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    hosts = {"*.slow.test": {"politeness": {"delay": "7s"}}, "a.slow.test": {"politeness": {"connections": 3}}}
    with fleet_of(tmp_path_factory.mktemp("fleet"), hosts=hosts) as fleet:
        yield fleet


def host_of(fleet, web):
    return next(host for host in fleet.crawler.hosts(web.host) if host.host == web.host)


def test_two_posts_to_one_url_are_told_apart_looked_up_and_retried(fleet, site):
    web, crawl = site({"/": redirect("/moved", 307), "/moved": lambda hit: Reply(body=hit.body)}), fleet.crawl()
    one, two = (Request(web.url(), method="POST", data=text, label=text) for text in ("one", "two"))
    crawl.enqueue([one, two])
    crawl.wait(60)
    result = crawl.result(two)
    assert (result.method, result.label, crawl.result(web.url())) == ("POST", "two", None)
    assert [crawl.body(named) for named in (two, result, result.id, msgspec.to_builtins(result))] == [b"two"] * 4
    assert str(crawl.why(result.id)).startswith(f"POST {web.url()} redirects")
    assert crawl.why(f"{web.host}:{'0' * 24}").state == "unknown"
    assert crawl.retry(urls=[result]) == 1
    crawl.wait(60)
    assert [hit.body for hit in web.hits("/")] == [b"one", b"two", b"two"]


def test_marks_and_failures_go_by_request(fleet, site):
    web, crawl = site({"/": lambda hit: Reply(int(hit.body or 200))}), fleet.crawl()
    gone, broken = (Request(web.url(), method="POST", data=status, idempotent=True) for status in ("410", "500"))
    crawl.enqueue([gone, broken, web.url()])
    assert crawl.wait(60).outcomes == {"fetched": 1, "dead": 1, "http_error": 1}
    assert [failure.id for failure in crawl.failures()] == [crawl.result(broken).id]
    assert [fleet.crawler.forget_dead([named]) for named in (web.url(), gone)] == [0, 1]
    fleet.crawler.quarantine([crawl.result(gone).id])
    assert [(mark.url, mark.method) for mark in fleet.crawler.quarantined(web.host)] == [(web.url(), "POST")]
    assert [fleet.crawler.release([named]) for named in (web.url(), gone)] == [0, 1]
    web.routes.clear()
    assert crawl.replay() == 1
    crawl.wait(60)
    assert (crawl.result(broken).outcome, web.hits()[-1].body) == ("fetched", b"500")


def test_a_client_is_warned_of_its_own_settings_and_told_the_workers(fleet):
    with pytest.warns(UserWarning, match="politeness: only workers") as warned:
        client = Crawler(redis=fleet.redis.url, politeness={"delay": "2s"}, http={"user_agent": "ToPeers"})
    with client:
        assert "has no delay" in str(client.crawl().why("http://other.test/"))
        assert "every 7s at most (politeness.delay)" in str(client.crawl().why("http://a.slow.test/"))
        assert client.block("a.slow.test", "1h").connections == 3
        client.set_host("*.test", delay="3s")
        assert "every 3s at most (set-host)" in str(client.crawl().why("http://a.slow.test/"))
        client.set_host("*.test", clear=True)
    assert (len(warned), warned[0].filename) == (1, __file__)


def test_with_no_worker_reports_keep_the_last_settings_and_name_the_lack(new_fleet):
    idle = new_fleet(workers=0, politeness={"delay": "9s"})
    idle.crawl().enqueue(["http://a.test/"])
    assert "no worker has run yet" in idle.crawler.hosts()[0].pace_source
    published = {"politeness.delay": "4.0", "politeness.from_a_later_release": "1"}
    idle.state.fleet.announce(WorkerRecord("gone", ["fetch"], [], 1, "", published, idle.state.now()))
    idle.state.fleet.leave("gone")
    assert idle.crawler.hosts()[0].pace == 4
    eventually(lambda: idle.crawler.hosts()[0].limited_by == "workers")


def test_hosts_say_what_limits_them_and_status_how_long_is_left(fleet, site):
    delayed, slow, later = site(), site({"*": Reply(delay=0.2)}), site()
    asking = site({"/robots.txt": Reply(body="User-agent: *\nCrawl-delay: 0.3")})
    fleet.crawler.set_host(delayed.host, delay="300ms")
    crawl = fleet.crawl()
    crawl.enqueue([*delayed.urls(300), *slow.urls(300), *asking.urls(300)])
    crawl.enqueue([Request(later.url(), not_before=timedelta(hours=1))])
    for web, limit in {delayed: "delay", slow: "latency", asking: "crawl_delay", later: "not_before"}.items():
        eventually(lambda web=web, limit=limit: host_of(fleet, web).limited_by == limit)
    eventually(lambda: 0 < (host := host_of(fleet, slow)).rate <= 5.5 and host.latency > 0.15)
    assert "limited by its latency" in str(crawl.why(slow.url("/299")))

    status = eventually(lambda: (status := crawl.status()).rate and status)
    assert (status.rate < 30, status.time_left) == (True, status.waiting / status.rate)
    crawl.pause()
    assert crawl.status().time_left is None
    eventually(lambda: host_of(fleet, slow).limited_by == "crawl")
    crawl.delete()


def test_a_rate_follows_a_change_of_speed_and_falls_when_nothing_comes(fleet):
    crawl, now = fleet.crawl(), fleet.state.now()
    for second in range(-400, 0, 2):
        pages = 200 if second < -200 else 20
        fleet.state.meters.add({crawl.id: Reading(pages, now + second, now + second + 2)})
    assert 8 < fleet.state.meters.read(crawl.id).rate(now) < 11
    assert [Reading(11, 0, 100).rate(at) for at in (100, 115, 1015)] == [0.1, 0.1, 0.01]


def test_the_time_left_covers_a_hosts_pause_and_is_unknown_once_nothing_comes(fleet):
    going, stalled, now = fleet.crawl(), fleet.crawl(), fleet.state.now()
    fleet.crawler.block("down.test", "10m")
    fleet.crawler.block("not-theirs.test", "9h")
    for crawl, last in ((going, now + 60), (stalled, now - 20)):
        crawl.enqueue(f"http://down.test/{number}" for number in range(7))
        fleet.state.meters.add({crawl.id: Reading(30, last - 30, last)})
    assert 500 < going.status().time_left <= 600
    assert (stalled.status().rate > 0, stalled.status().time_left) == (True, None)
    for crawl in (going, stalled):
        crawl.delete()


def test_an_operators_block_is_an_incident_of_its_own(fleet, site):
    web, crawl = site({"/": Reply(429, headers={"Retry-After": "600"})}), fleet.crawl()
    crawl.enqueue([web.url()])
    eventually(lambda: fleet.crawler.incidents(web.host))
    fleet.crawler.block(web.host, "1m", reason="shorter")
    assert fleet.crawler.block(web.host, "2h", reason="mine").pause_reason == "mine"
    mine, first = fleet.crawler.incidents(web.host)
    assert (mine.cause, "429" in first.cause, first.end) == ("mine", True, mine.start)
    crawl.delete()


def test_an_idle_host_is_found_by_its_whole_name(fleet, site):
    web = site()
    fleet.run([web.url()])
    eventually(lambda: not host_of(fleet, web).is_active)
    fleet.redis.client.zrem(f"{fleet.state.database.prefix_of(web.host)}paced", web.host)  # as ten minutes later
    assert web.host in [host.host for host in fleet.crawler.hosts(f" {web.url('/pasted')}")]
    assert web.host not in [host.host for host in fleet.crawler.hosts()]


def test_a_mistyped_stage_is_an_error_and_a_mistyped_crawl_warns(fleet):
    crawl = fleet.crawl()
    for call in (crawl.failures, crawl.replay):
        with pytest.raises(UsageError, match=r"no stage is called 'fecth'; there are: fetch"):
            call(stage="fecth")
    for call in (crawl.wait, crawl.refresh):
        with pytest.warns(UserWarning, match="never had a URL"):
            call()


def test_resuming_from_a_halt_leaves_a_cancellation_in_force(fleet, site):
    web, crawl = site(), fleet.crawl()
    fleet.state.failures.halt(crawl.id, StageFailure("store", web.url("/0"), "full", fleet.state.now()))
    crawl.enqueue(web.urls(2))
    with pytest.raises(StageHalted):
        crawl.wait(60)
    crawl.cancel()
    crawl.resume(skip=True)
    assert (crawl.wait(60).outcomes, crawl.status().is_cancelled) == ({"expired": 2}, True)
    crawl.resume()
    assert (crawl.wait(60).outcomes, crawl.status().is_cancelled) == ({"fetched": 2}, False)
