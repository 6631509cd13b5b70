"""What may have an effect is sent once."""

import math
import os
import signal

import pytest

from hostwise import Request
from tests.support.processes import eventually
from tests.support.redis_server import redis_server
from tests.support.sentinel import replicate
from tests.support.web import HANG_UP, Reply, page, redirect


def payment(web, **fields):
    return Request(web.url("/pay"), **{"method": "POST", "data": {"amount": 5}, **fields})


@pytest.mark.parametrize("method", ["POST", "PATCH", "DELETE"])
@pytest.mark.parametrize("answer", [Reply(500), Reply(502), Reply(504, headers={"Retry-After": "1"}), HANG_UP])
def test_a_request_that_may_have_arrived_is_sent_again_only_by_name(fleet, site, method, answer):
    web, crawl = site({"/pay": [answer, Reply()]}), fleet.crawl()
    result = crawl.submit(request := payment(web, method=method)).get(60)
    assert result.outcome == ("http_error" if answer.status else "gave_up")
    assert "may have arrived" in result.reason
    assert [failure.id for failure in crawl.failures()] == [result.id]
    assert (crawl.retry(outcome=result.outcome), crawl.replay(), crawl.refresh()) == (0, 0, 0)
    assert crawl.submit(request, max_age=math.inf).get(60) == result
    assert len(web.hits()) == 1
    assert crawl.retry(urls=[result]) == 1
    assert crawl.wait(60).outcomes == {"fetched": 1}


@pytest.mark.parametrize(
    ("status", "fields"),
    [(429, {}), (503, {}), (408, {}), (502, {"idempotent": True}), (502, {"headers": {"idempotency-key": "1"}})],
)
def test_the_servers_word_or_the_callers_allows_a_second_try(fleet, site, status, fields):
    web = site({"/pay": [Reply(status), Reply()]})
    result = fleet.crawl().submit(payment(web, **fields)).get(60)
    assert (result.outcome, len(web.hits())) == ("fetched", 2)


@pytest.mark.parametrize("wider", [{"depth": 1}, {"keep_links": True}, {"sitemaps": True}, {"requisites": True}])
def test_wider_options_do_not_send_it_again(fleet, site, wider):
    web, crawl = site({"/pay": page("/a"), "/order": redirect("/done", 303), "/done": page("/b")}), fleet.crawl()
    crawl.enqueue([payment(web), Request(web.url("/order"), method="POST")])
    crawl.wait(60)
    fleet.crawler.crawl(crawl.name, **wider).wait(60)
    assert [len(web.hits(path)) for path in ("/pay", "/order", "/done")] == [1, 1, 1]


def test_each_post_gets_its_own_answer_behind_one_redirect_and_is_sent_whenever_it_is_submitted(fleet, site):
    def results(_):
        searches = web.hits("/search")
        return Reply(body=b"%d %s" % (len(searches), searches[-1].body))

    web, crawl = site({"/search": redirect("/results", 303), "/results": results}), fleet.crawl()
    tea, jam = (Request(web.url("/search"), method="POST", data=word) for word in ("tea", "jam"))
    crawl.pause()
    tickets = [crawl.submit(tea), crawl.submit(jam)]
    crawl.resume()
    assert [crawl.body(ticket.get(60)) for ticket in tickets] == [b"1 tea", b"2 jam"]
    assert crawl.body(crawl.submit(tea).get(60)) == b"3 tea"
    assert crawl.body(crawl.submit(jam, max_age=math.inf).get(60)) == b"2 jam"
    assert crawl.enqueue([tea]).duplicates == 1


def test_neither_a_crash_nor_a_higher_body_limit_sends_it_again(new_fleet, site):
    web, big = site({"/pay": Reply(delay=30)}), site({"*": Reply(body=bytes(5000))})
    fleet = new_fleet(workers=0, turn={"lease": 3})
    supervisor = fleet.start_worker("--set", "http.max_body=1000")
    crawl = fleet.crawl()
    assert [crawl.submit(request).get(60).outcome for request in (payment(big), big.url())] == ["refused"] * 2
    ticket = crawl.submit(payment(web))
    eventually(web.hits)
    os.kill(fleet.worker_pids()[0], signal.SIGKILL)
    supervisor.terminate()
    supervisor.wait()

    fleet.start_worker()
    result = ticket.get(90)
    assert (result.outcome, "may have arrived" in result.reason, len(web.hits())) == ("gave_up", True, 1)
    eventually(lambda: crawl.result(big.url()).outcome == "fetched", 90)
    crawl.wait(60)
    assert len(big.hits("/pay")) == 1


def test_a_receipt_and_a_post_wait_for_the_replica_that_a_failover_would_promote(tmp_path, redis, new_fleet, site):
    def held_by_the_replica(_):
        return Reply(body=str(len(replica.client.keys("*:sent:*"))))

    with redis_server(tmp_path / "replica") as replica:
        replicate(replica, redis)
        crawl = new_fleet(redis=redis.url).crawl()
        crawl.pause()
        crawl.enqueue([request := payment(site({"/pay": held_by_the_replica}))])
        assert redis.client.info("commandstats")["cmdstat_wait"]["calls"] == 1
        crawl.resume()
        crawl.wait(60)
        assert (crawl.body(request), redis.client.info("commandstats")["cmdstat_wait"]["calls"]) == (b"1", 2)
