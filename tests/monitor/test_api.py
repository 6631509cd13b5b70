"""The JSON API and the metrics, against a real fleet."""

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


def test_a_crawl_can_be_steered_and_deleted(fleet, flower, site):
    web, crawl = site(), fleet.crawl()
    route = f"crawls/{crawl.name}"
    flower.api("POST", f"{route}/pause")
    crawl.enqueue(web.urls(3))
    assert flower.api("GET", route)["state"] == "paused"
    assert flower.api("POST", f"{route}/cancel")["outcomes"] == {"expired": 3}
    assert flower.api("POST", f"{route}/retry", outcome="expired") == {"queued": 3}
    flower.api("POST", f"{route}/resume")
    assert crawl.wait(60).outcomes == {"fetched": 3}
    assert flower.api("DELETE", route) == {"deleted": crawl.name}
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
