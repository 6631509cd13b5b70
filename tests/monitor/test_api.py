"""The JSON API and the metrics, against a real fleet."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.fleet import finish
from tests.support.processes import eventually
from tests.support.web import Reply, page


def test_enqueued_urls_are_crawled_with_their_options(fleet, flower, site):
    web = site({"/": page("/linked")})
    urls = [web.url(), web.url(), {"url": web.url("/own"), "meta": {"n": 2}}, "ftp://a.test/", 7, "http://\ud800/"]
    receipt = flower.api("POST", "crawls/via api/enqueue", urls=urls, meta={"n": 1}, options={"depth": 1})
    assert (receipt["accepted"], receipt["duplicates"], len(receipt["rejected"])) == (2, 1, 3)
    finish(fleet.crawler.crawl("via api"))

    results = {row["url"]: row for row in flower.api("GET", "crawls/via api/results")}
    assert results.keys() == {web.url(), web.url("/own"), web.url("/linked")}
    assert (results[web.url()]["meta"], results[web.url("/own")]["meta"]) == ({"n": 1}, {"n": 2})
    assert len(flower.api("GET", "crawls/via api/results", offset=2, limit=5)) == 1
    assert flower.api("GET", "crawls/via api") in flower.api("GET", "crawls")
    assert flower.api("GET", "crawls/via api/why", url=web.url())["state"] == "fetched"
    assert flower.api("POST", "crawls/via api/compact") == {"moved": 3}


def test_requests_are_objects_wherever_urls_go(fleet, flower, site):
    web, route = site({"/": lambda hit: Reply(body=b"<h1>%s</h1>" % hit.body)}), "crawls/posted"
    one, two = ({"url": web.url(), "method": "POST", "data": text, "headers": {"X-Key": "hush"}} for text in "12")
    assert flower.api("POST", f"{route}/enqueue", urls=[one, two])["accepted"] == 2
    fleet.crawler.crawl("posted").wait(60)
    result = flower.api("POST", f"{route}/result", url=two)
    assert (result["method"], "hush" in str(result)) == ("POST", False)
    assert flower.api("GET", f"{route}/why", url=result["id"])["state"] == "fetched"
    assert flower.api("POST", f"{route}/why", url=web.url())["state"] == "unknown"
    assert sorted(item["title"] for item in flower.api("GET", f"{route}/items")) == ["1", "2"]
    assert flower.api("POST", f"{route}/retry", urls=[one]) == {"queued": 1}
    fleet.crawler.crawl("posted").wait(60)
    assert [hit.body for hit in web.hits()[2:]] == [b"1"]


def test_more_submitters_can_wait_than_flower_has_threads(fleet, flower, site):
    answer = threading.Event()
    web, route = site({"/": lambda hit: answer.wait(60) and Reply()}), "crawls/submitted"
    early = flower.api("POST", f"{route}/submit", expect=202, url=web.url())
    assert flower.api("GET", f"{route}/tickets/{early['id']}", expect=202, wait=0.05) == early
    with ThreadPoolExecutor(20) as pool:
        fields = [{"url": web.url(), "meta": {"n": n}, "wait": 60} for n in range(20)]
        waits = [pool.submit(flower.api, "POST", f"{route}/submit", **one) for one in fields]
        assert flower.api("POST", f"{route}/submit", url="ftp://a.test/", wait=30)["result"]["outcome"] == "refused"
        assert not any(wait.done() for wait in waits)
        answer.set()
        assert [wait.result()["result"]["meta"] for wait in waits] == [one["meta"] for one in fields]
    assert flower.api("GET", f"{route}/tickets/{early['id']}")["result"]["outcome"] == "fetched"
    flower.api("GET", f"{route}/tickets/none", expect=404)


def test_a_hosts_pace_can_be_set_listed_and_cleared(flower):
    rule = {"pattern": "*.set.test", "delay": 120, "connections": 2}
    assert flower.api("POST", "hosts/set", pattern="*.SET.test", delay="2min", connections=2) == rule
    assert rule in flower.api("GET", "hosts/rules")
    assert flower.api("POST", "hosts/set", pattern="*.set.test", clear=True)["delay"] is None


def test_a_crawl_can_be_steered_and_deleted(fleet, flower, site):
    web, crawl = site(), fleet.crawl()
    route = f"crawls/{crawl.name}"
    flower.api("POST", f"{route}/pause")
    crawl.enqueue(web.urls(3))
    assert flower.api("GET", route)["state"] == "paused"
    assert flower.api("POST", f"{route}/cancel")["outcomes"] == {"expired": 3}
    assert flower.api("POST", f"{route}/retry", outcome="expired") == {"queued": 0}
    flower.api("POST", f"{route}/resume")
    assert crawl.wait(60).outcomes == {"fetched": 3}
    assert flower.api("POST", f"{route}/retry", outcome="fetched") == {"queued": 3}
    assert crawl.wait(60).requests == flower.api("GET", route)["requests"] == 7
    assert flower.api("DELETE", f"{route}?erase=true") == {"deleted": crawl.name, "shared_files": []}
    assert list(fleet.out.glob(f"warc/*{crawl.id}*")) == []
    assert crawl.name in flower.api("GET", route, expect=404)["error"]


def test_failed_records_can_be_listed_and_replayed(fleet, flower, site):
    web, crawl = site({"/": Reply(500)}), fleet.crawl()
    crawl.enqueue([web.url()])
    finish(crawl)
    assert [row["url"] for row in flower.api("GET", f"crawls/{crawl.name}/failures")] == [web.url()]
    assert web.url() in [row["url"] for row in flower.api("GET", "failing")]
    web.routes.clear()
    assert flower.api("POST", f"crawls/{crawl.name}/replay") == {"replayed": 1}
    assert crawl.wait(60).outcomes == {"fetched": 1}


def test_marks_can_be_listed_and_cleared(fleet, flower, site):
    web = site({"*": Reply(410)})
    fleet.run(web.urls(2))
    assert {mark["status"] for mark in flower.api("GET", "dead", host=web.host)} == {410}
    assert flower.api("POST", "dead/forget", host=web.host) == {"forgotten": 2}
    assert flower.api("POST", "quarantine/add", urls=[web.url()], duration="1h", reason="mine") == {"added": 1}
    assert [mark["reason"] for mark in flower.api("GET", "quarantine", host=web.host)] == ["mine"]
    assert flower.api("POST", "quarantine/release", urls=[web.url()]) == {"released": 1}


def test_a_blocked_hosts_backlog_is_no_demand(fleet, flower, site):
    web, crawl, before = site({"*": Reply(body=b"x" * 100)}), fleet.crawl(), flower.metrics()
    assert flower.api("POST", "hosts/block", host=web.url(), duration="1h", reason="asked")["pause_reason"] == "asked"
    crawl.enqueue(web.urls(5))
    assert [host["backlog"] for host in flower.api("GET", "hosts", search=web.host, paused=True)["hosts"]] == [5]
    assert [incident["cause"] for incident in flower.api("GET", "incidents", host=web.host)] == ["asked"]

    def growth(*names):
        now = flower.metrics()
        return [now[name] - before[name] for name in names]

    assert growth("hostwise_backlog", "hostwise_blocked_hosts", "hostwise_incidents_total") == [5, 1, 1]
    eventually(lambda: flower.metrics()["hostwise_demand", "fetch"] == 0)

    assert flower.api("POST", "hosts/unblock", host=web.host)["paused_until"] is None
    finish(crawl)
    assert growth("hostwise_pages_total", ("hostwise_outcomes_total", "fetched"), "hostwise_backlog") == [5, 5, 0]
    eventually(lambda: growth("hostwise_bytes_total")[0] >= 500)  # workers report their traffic every 2 s
    responses, timed, size = growth(
        "hostwise_responses_total", "hostwise_latency_seconds_count", "hostwise_bytes_total"
    )
    assert responses == timed >= 5
    assert size >= 500
    assert web.host not in flower.get("/metrics").text


@pytest.mark.parametrize(
    ("method", "path", "body", "status", "cause"),
    [
        ("POST", "hosts/block", "{", 400, "not JSON"),
        ("POST", "hosts/block", "[" * 100_000, 400, "not JSON"),
        ("POST", "hosts/block", "[]", 400, "JSON object"),
        ("POST", "hosts/block", '{"host": "a.test"}', 400, "duration"),
        ("POST", "hosts/block", '{"host": "a.test", "duration": "soon"}', 400, "soon"),
        ("POST", "hosts/block", '{"host": "a.test", "duration": 1, "why": ""}', 400, "why"),
        ("POST", "hosts/unblock", '{"host": "not a host"}', 400, "not a host"),
        ("POST", "crawls/x/enqueue", '{"urls": "http://a.test/"}', 400, "urls"),
        ("POST", "crawls/x/enqueue", '{"urls": [], "options": {"name": 1}}', 400, "name"),
        ("POST", "crawls/%3Cb%3E/enqueue", '{"urls": []}', 400, "bad crawl name"),
        ("POST", "crawls/x/enqueue", '{"urls": [], "options": {"on_finished": {}}}', 400, "on_finished"),
        ("POST", "crawls/x/submit", '{"url": "http://a.test/", "link": {"task": "t"}}', 400, "link"),
        ("POST", "crawls/x/submit", '{"url": "http://a.test/", "wait": 61}', 400, "wait"),
        ("POST", "hosts/set", '{"pattern": "a.test", "connections": 0}', 400, "connections"),
        ("POST", "crawls/x/enqueue", '{"urls": [], "options": {"fingerprint": "my:own"}}', 400, "over HTTP"),
        ("POST", "dead/forget", "", 400, "say what"),
        ("GET", "hosts?limit=0", "", 400, "limit"),
        ("GET", "hosts/block", "", 405, "POST"),
        ("GET", "nothing", "", 404, "no such route"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_request_is_told_its_fault(flower, method, path, body, status, cause):
    response = flower.request(method, f"/api/hostwise/{path}", data=body)
    assert response.status_code == status
    assert cause in response.json()["error"]
