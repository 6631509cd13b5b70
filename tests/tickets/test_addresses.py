"""Callbacks reach their own app unchanged, whichever workers share the state. The test plays the workers."""

# ruff: noqa: F811

import contextlib
import os
from pathlib import Path

import pytest
from celery import Celery, group
from celery.exceptions import Ignore
from kombu.serialization import loads

import hostwise
from hostwise._core.state.state import State
from hostwise._settings.model import Settings
from hostwise._tickets import publisher as dispatching
from hostwise._tickets.brokers import broker_of
from hostwise._tickets.outbox import Outbox
from hostwise._tickets.publisher import CallbackPublisher
from hostwise._tickets.relay import OutboxRelay
from hostwise._worker.sending import Publisher
from tests.state.conftest import bench, idle_fleet  # noqa: F401
from tests.state.test_format import load_keys
from tests.support.processes import eventually, free_port

ODD = {1: (2, 3)}
PICKLE = {"task_serializer": "pickle", "accept_content": ["pickle"]}


def nothing(*_):
    pass


@pytest.fixture
def apps(bench):
    """Makes apps that have the task `ok`, whose brokers are databases of the state's server."""
    bench.redis.flushall()

    def new_app(name="shop", database=0, prefix="", host="127.0.0.1", **conf):
        app = stack.enter_context(
            Celery(name, broker=f"redis://{host}:{bench.fleet.redis.port}/{database}", set_as_current=False)
        )
        app.conf.update(broker_transport_options={"global_keyprefix": prefix}, **conf)
        app.ok = app.task(nothing, name="ok", shared=False)
        return app

    with contextlib.ExitStack() as stack:
        yield new_app


@pytest.fixture
def worker(bench):
    def new_worker(app=None):
        own = app or Celery(broker=bench.fleet.redis.url, set_as_current=False)
        return CallbackPublisher(bench.state, Settings(app="users" if app else None), own, Publisher(own).producer)

    return new_worker


@pytest.fixture
def post(bench):
    return lambda signature: bench.fleet.crawl().submit("no URL", link_error=signature)


def received(app):
    """Takes the messages in the app's default queue, and returns the body of each."""
    with app.connection_for_read() as connection:
        messages = iter(lambda: connection.default_channel.basic_get(app.conf.task_default_queue, no_ack=True), None)
        accepted = {"application/x-python-serialize" if app.conf.task_serializer == "pickle" else "application/json"}
        return [loads(one.body, one.content_type, one.content_encoding, accept=accepted) for one in messages]


def tags(app):
    return sorted(body[0][1] for body in received(app))


def make_due(bench):
    for key in bench.redis.scan_iter("hw1:*:outbox", _type="zset"):
        bench.redis.zadd(key, dict.fromkeys(bench.redis.zrange(key, 0, -1), 0))


def demand(bench):
    return bench.state.fleet.measure().demand["fetch"]


@pytest.mark.parametrize("apart", [{"prefix": "b:"}, {"database": 1}, {"name": "blog", "task_default_queue": "blog"}])
def test_each_app_gets_its_own_callbacks_of_every_kind(bench, apps, worker, apart):
    both = apps(), apps(**apart)
    workers = [worker(app) for app in both]
    for app in both:
        crawl = bench.fleet.crawl(on_finished=app.ok.s(f"{id(app)} finished"))
        crawl.submit("no URL", link_error=app.ok.s(f"{id(app)} chain") | app.ok.s())
        crawl.submit("http://one.test/", link=app.ok.s(f"{id(app)} link"))
    bench.fetch(lease := bench.lease())
    lease.release(0, b"")
    OutboxRelay(bench.state, Settings()).deliver()
    for one in workers:  # the second has not been heard of when the first looks
        one.send_some()
    for app in both:
        assert tags(app) == [f"{id(app)} {kind}" for kind in ("chain", "finished", "link")]
    assert (Outbox(bench.state.database).unsent_callbacks(), demand(bench)) == (0, 0)


def test_an_app_whose_workers_are_there_sends_its_callbacks_itself(apps, worker, post):
    app = apps(prefix="b:")
    (own := worker(app)).send_some()
    post(app.ok.s("plain"))
    assert (worker().send_some(), worker(apps()).send_some(), own.send_some()) == (0, 0, 1)


@pytest.mark.parametrize("conf", [{}, PICKLE])
def test_workers_without_the_app_use_its_key_prefix_and_its_serializer(bench, apps, worker, post, conf):
    app = apps(prefix="b:", **conf)
    post(app.ok.s("plain").set(priority=5))
    worker().send_some()
    assert (tags(app), bench.redis.keys("celery*")) == (["plain"], [])


def test_one_broker_under_several_names_is_one_broker(bench, apps, worker, post):
    port = bench.fleet.redis.port
    former, failover = (
        f"redis://127.0.0.1:{free_port()}/0",
        f"redis://127.0.0.1:{free_port()}/0;{bench.fleet.redis.url}",
    )
    for tag, url in (("by name", f"redis://LOCALHOST:{port}"), ("former", former), ("second", failover)):
        post(Celery(broker=url, set_as_current=False).signature("ok", [tag]))
    app = apps(hostwise_broker_aliases=[former])
    worker(app).send_some()
    assert tags(app) == ["by name", "former", "second"]


def test_a_broker_beside_the_state_is_known_by_that_whatever_a_machine_calls_it(bench, apps):
    app = apps(database=1)
    with hostwise.install(app, redis=bench.fleet.redis.url) as crawler:
        crawler.crawl().submit("no URL", link_error=app.ok.s("beside"))
    in_container = apps(database=1, host="redis.test")
    settings = Settings(app="users", redis=f"redis://redis.test:{bench.fleet.redis.port}/0")
    CallbackPublisher(bench.state, settings, in_container, Publisher(app).producer).send_some()
    assert tags(app) == ["beside"]


@pytest.mark.parametrize("url", ["redis+socket://:Secret@/run/r.sock", "amqp://u:Secret@a.test;amqp://u:Secret@b.test"])
def test_a_brokers_name_holds_no_password(url):
    assert "Secret" not in broker_of(Celery(broker=url, set_as_current=False))


def test_arguments_arrive_as_the_apps_serializer_would_bring_them(apps, worker, post):
    app = apps(**PICKLE)
    post([app.ok.s(ODD), app.ok.s({3}) | app.ok.s(ODD), group(app.ok.s(ODD) for _ in range(2))])
    worker(app).send_some()
    bodies = sorted(received(app), key=lambda body: bool(body[2]["chain"]))
    assert [body[0][1] for body in bodies] == [ODD, ODD, ODD, {3}]
    assert list(bodies[-1][2]["chain"][0]["args"]) == [ODD]


def test_a_task_may_have_a_serializer_of_its_own(apps, worker, post):
    app = apps(accept_content=["json", "pickle"])
    post(app.ok.s(ODD).set(serializer="pickle"))
    worker(app).send_some()
    assert tags(apps(**PICKLE)) == [ODD]


def test_a_request_in_a_chain_hands_on_the_later_steps_unchanged(bench, apps, worker):
    app = apps(**PICKLE)
    with hostwise.install(app) as crawler:
        step = crawler.crawl().signature("no URL")
        task = app.tasks[step.task]
        task.push_request(id="step", called_directly=False, chain=[app.ok.s(ODD)], delivery_info={})
        with pytest.raises(Ignore):
            task.run(*step.args, **step.kwargs)
        task.pop_request()
    worker(app).send_some()
    [(_, _, embedded)] = received(app)
    assert embedded["chain"][0]["args"] == (ODD,)


class Telltale:
    """Makes a folder when it is unpickled."""

    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)


def test_nothing_is_unpickled_that_the_workers_app_would_not_accept(bench, apps, worker, post, tmp_path, caplog):
    post(apps(**PICKLE).ok.s(Telltale(sign := tmp_path / "unpickled")))
    for one in (worker(), worker(apps(name="blog", **PICKLE)), worker(apps())):
        one.send_some()
    assert (sign.exists(), Outbox(bench.state.database).unsent_callbacks()) == (False, 1)
    assert "Refusing to deserialize untrusted content" in caplog.text
    make_due(bench)
    worker(apps(**PICKLE)).send_some()
    assert (sign.exists(), Outbox(bench.state.database).unsent_callbacks()) == (True, 0)


@pytest.mark.parametrize("has_moved", [False, True])
def test_callbacks_that_format_2_stored_go_to_the_app_that_has_their_tasks(bench, apps, worker, monkeypatch, has_moved):
    """That release wrote these for redis://127.0.0.1:6379/0: two posted, a link, a step and an `on_finished`."""
    load_keys(bench.fleet.redis, Path(__file__).parent / "format-2")
    State(Settings(redis=bench.fleet.redis.url)).database.close()
    monkeypatch.setattr(dispatching, "_GUESS_AFTER", 0 if has_moved else 3600)
    known_as = {} if has_moved else {"hostwise_broker_aliases": ["redis://localhost/0"]}
    app, stranger = apps(prefix="a:", **known_as), apps(prefix="b:", **known_as)
    hostwise.install(app)
    del stranger.tasks["ok"]
    assert (Outbox(bench.state.database).unsent_callbacks(), demand(bench)) == (2, 2)
    bench.fetch(lease := bench.lease())
    lease.release(0, b"")
    OutboxRelay(bench.state, Settings()).deliver()
    worker(stranger).send_some()
    assert received(stranger) == []
    make_due(bench)
    worker(app).send_some()
    heard = [args[1] if args[1:] else embedded["chain"][0]["args"][0] for args, _, embedded in received(app)]
    assert sorted(heard) == ["chain", "finished", "later", "posted", "waiting"]
    assert (Outbox(bench.state.database).unsent_callbacks(), demand(bench)) == (0, 0)


def test_demand_lasts_from_a_result_until_its_callback_has_left(bench, apps, worker):
    app = apps()
    bench.fleet.crawl().submit("http://one.test/", link=app.ok.s("done"))
    bench.fetch(lease := bench.lease())
    lease.release(0, b"")
    assert (bench.state.fleet.measure().due_hosts, demand(bench)) == (0, 1)
    OutboxRelay(bench.state, Settings()).deliver()
    assert demand(bench) == 1
    worker(app).send_some()
    assert (tags(app), demand(bench)) == (["done"], 0)


def test_a_due_visit_is_demand_unless_its_crawl_is_paused(bench):
    crawl = bench.fleet.crawl()
    crawl.watch(["http://one.test/"], every="1s")
    bench.fetch(lease := bench.lease())
    lease.release(0, b"")
    OutboxRelay(bench.state, Settings()).deliver()
    eventually(lambda: demand(bench) == 1)
    crawl.pause()
    assert demand(bench) == 0
    crawl.resume()
    assert (bench.state.fleet.measure().due_hosts, demand(bench)) == (0, 1)


def test_a_visit_that_is_not_due_is_no_demand(bench):
    bench.fleet.crawl().watch(["http://one.test/"], every="1d")
    bench.fetch(lease := bench.lease())
    lease.release(0, b"")
    OutboxRelay(bench.state, Settings()).deliver()
    assert demand(bench) == 0


def test_a_crawl_past_its_time_limit_is_demand_until_its_urls_have_expired(bench):
    bench.fleet.crawler.block("one.test", "1d")
    crawl = bench.fleet.crawl(time_limit="1h")
    crawl.enqueue(["http://one.test/"])
    assert demand(bench) == 0
    bench.fleet.crawler.crawl(crawl.name, time_limit="1ms")
    eventually(lambda: demand(bench) == 1)
    assert crawl.wait(60).outcomes == {"expired": 1}
    assert demand(bench) == 0


def test_an_app_under_two_names_is_one_app_if_it_has_the_tasks(bench, apps, worker, post, monkeypatch):
    monkeypatch.setattr(dispatching, "_GUESS_AFTER", 0)
    web, own, stranger = apps(name="web"), apps(), apps(name="blog")
    del stranger.tasks["ok"]
    post(web.ok.s("chain") | web.ok.s())
    worker(stranger).send_some()
    assert (tags(own), demand(bench)) == ([], 1)
    make_due(bench)
    worker(own).send_some()
    assert (tags(own), demand(bench)) == (["chain"], 0)
