"""The way from a commit to the broker, step by step, on a real Redis with no worker."""

import base64
import json

import pytest
from celery import Celery, chord, group
from kombu.exceptions import OperationalError

from hostwise import Crawler, UsageError
from hostwise._core.state import leases
from hostwise._model.records import Verdict
from hostwise._settings.model import Settings
from hostwise._tickets.callbacks import to_callbacks, to_signature
from hostwise._tickets.outbox import Outbox
from hostwise._tickets.publisher import CallbackPublisher
from hostwise._tickets.relay import OutboxRelay
from hostwise._tickets.tracker import TicketTracker
from hostwise._worker.sending import Publisher
from tests.state.conftest import bench, idle_fleet  # noqa: F401
from tests.support.processes import eventually, free_port

URL = "http://one.test/"


@pytest.fixture
def app(bench):  # noqa: F811
    with Celery(broker=bench.fleet.redis.url, set_as_current=False) as app:
        app.conf.task_routes = {"ok": {"queue": "mine"}}
        bench.redis.delete("mine")
        app.bench = bench
        yield app


def publisher(app, own_app=None, *, is_users=True):
    sending = own_app or app
    return CallbackPublisher(
        app.bench.state, Settings(app="users" if is_users else None), sending, Publisher(sending).producer
    )


def messages(app):
    """Each message's task id and arguments."""
    stored = map(json.loads, app.bench.redis.lrange("mine", 0, -1))
    return [(message["headers"]["id"], json.loads(base64.b64decode(message["body"]))[0]) for message in stored]


def let_time_pass(app):
    for key in app.bench.redis.scan_iter("hw1:*:outbox", _type="zset"):
        app.bench.redis.zadd(key, dict.fromkeys(app.bench.redis.zrange(key, 0, -1), 0))


def test_a_callback_outlasts_a_death_at_each_step_and_keeps_its_id(app, monkeypatch):
    state = app.bench.state
    ticket = app.bench.fleet.crawl().submit(URL, link=app.signature("ok", ["extra"]))
    lease = app.bench.lease()
    assert lease.first_urls[0].is_awaited
    lease.commit([leases.end(lease.first_urls[0], Verdict("fetched"))])

    relay, own = OutboxRelay(state, Settings()), publisher(app)
    Outbox(state.database).take(state.database.prefixes)  # by a worker that dies at once
    relay.deliver()
    assert not ticket.ready()
    for dies_after in (relay.deliver, own.send_some):
        let_time_pass(app)
        with monkeypatch.context() as patch:
            patch.setattr(Outbox, "remove", lambda *_: None)
            dies_after()
    let_time_pass(app)
    relay.deliver()

    cut_off = Celery(broker=f"redis://127.0.0.1:{free_port()}/0", set_as_current=False)
    cut_off.conf.hostwise_broker_aliases = [app.conf.broker_url]
    with pytest.raises(OperationalError):
        publisher(app, cut_off).send_some()
    let_time_pass(app)
    own.send_some()

    first, second = messages(app)
    assert first == second
    assert (first[1][0]["url"], first[1][1], ticket.get(0).outcome) == (URL, "extra", "fetched")
    assert (
        not app.bench.redis.keys("hw1:*}:outbox")
        + app.bench.redis.keys("hw1:*:to:*")
        + app.bench.redis.keys("hw1:*:waiters:*")
    )


def test_odd_meta_is_delivered_and_a_ticket_that_cannot_be_holds_up_no_other(app, monkeypatch):
    crawl, follow = app.bench.fleet.crawl(), TicketTracker._follow
    odd = crawl.submit(URL, meta={"title": "cut \ud83d"}, link=app.signature("ok"))
    stuck = crawl.submit(URL, meta={"stuck": 1})
    lease = app.bench.lease()
    lease.commit([leases.end(lease.first_urls[0], Verdict("fetched"))])
    monkeypatch.setattr(
        TicketTracker, "_follow", lambda self, ended: 1 / 0 if "stuck" in ended.waiter.meta else follow(self, ended)
    )
    OutboxRelay(app.bench.state, Settings()).deliver()
    publisher(app).send_some()
    assert (odd.ready(), stuck.ready()) == (True, False)
    assert messages(app)[0][1][0]["meta"] == {"title": "cut \ud83d"}


def test_every_task_of_a_canvas_has_a_stable_id_of_its_own(app):
    step = app.signature("ok")
    canvas = step.clone() | chord(group([step.clone(), step.clone(task_id="mine")]), step.clone())
    [callback] = to_callbacks(canvas, "link")

    def ids(name):
        signature = to_signature(callback.called(name, None), app)
        first, rest = signature.tasks
        return [first.id, *(task.id for task in rest.tasks), rest.body.id]

    assert ids("a") == ids("a")
    assert len({*ids("a"), *ids("b")} - {None}) == 7
    assert "mine" in ids("a")


def test_workers_without_the_app_send_what_they_can_route_and_keep_the_rest(app, caplog):
    crawl = app.bench.fleet.crawl()
    with Celery(broker="redis://elsewhere.test/0", set_as_current=False) as foreign:
        for link in (foreign.signature("ok"), app.signature("ok") | app.signature("ok"), app.signature("ok")):
            crawl.submit("no URL", link_error=link)
    with Celery(broker=app.bench.fleet.redis.url.removesuffix("/0"), set_as_current=False) as workers_own:
        publisher(app, workers_own, is_users=False).send_some()
        assert "mine" not in workers_own.amqp.queues
    assert (len(messages(app)), Outbox(app.bench.state.database).unsent_callbacks()) == (1, 2)
    assert "its broker is redis://elsewhere.test:6379/: start the workers with -A" in caplog.text


@pytest.mark.parametrize(
    ("ending", "reason"), [("cancel", "the crawl was cancelled"), ("delete", "the crawl was deleted")]
)
def test_submitters_hear_of_a_crawls_end_without_a_worker(app, ending, reason):
    crawl = app.bench.fleet.crawl()
    ticket = crawl.submit(URL, meta={"n": 1})
    getattr(crawl, ending)()
    result = ticket.get(0)
    assert (result.outcome, result.reason, result.meta) == ("expired", reason, {"n": 1})
    assert not app.bench.redis.keys("hw1:*:awaited:*")


def test_a_ticket_expires_after_its_result_and_not_while_it_waits(app):
    with Crawler(redis=app.bench.fleet.redis.url, tickets={"ttl": "200ms"}) as crawler:
        crawl = crawler.crawl("brief")
        waiting, answered = crawl.submit(URL), crawl.submit("no URL")
        eventually(lambda: not app.bench.redis.keys(f"*ticket:{answered.id}"))
        for use in (answered.get, answered.ready, lambda: crawl.ticket(answered.id)):
            with pytest.raises(UsageError, match=r"expired \(tickets\.ttl\)"):
                use()
        assert not crawl.ticket(waiting.id).ready()
