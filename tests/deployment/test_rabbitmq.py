import os
import signal
from types import SimpleNamespace
from urllib.parse import quote

import psutil
import pytest
from celery import Celery, chord, group
from kombu import Exchange, Queue

from hostwise._api.doctor import examine
from hostwise._settings.model import Settings
from hostwise._settings.sources import load_settings
from hostwise._tickets import publisher as dispatching
from hostwise._tickets.outbox import Outbox
from hostwise._worker.sending import Publisher
from tests.deployment.certificates import issue
from tests.deployment.compose import compose_services, is_healthy
from tests.deployment.handlers import notes_in, noting_in
from tests.deployment.relay import relay_to
from tests.deployment.running_proj import running_proj
from tests.support.fleet import finish, fleet_of
from tests.support.processes import eventually, free_port
from tests.support.rabbitmq import rabbitmq_server
from tests.support.web import Reply, page
from tests.tasks.plain_celery import celery_app_of

PASSWORD = "car/rot;9@Lettuce"


@pytest.fixture(scope="module")
def rabbit(tmp_path_factory):
    """One node for all, as it is slow to start. It runs by the command and environment of the compose profile."""
    folder, tls_port = tmp_path_factory.mktemp("rabbitmq"), free_port()
    ca, certificate, key = issue(folder)
    config = (
        f"listeners.ssl.1 = 127.0.0.1:{tls_port}\nssl_options.certfile = {certificate}\nssl_options.keyfile = {key}\n"
    )
    services = compose_services("rabbitmq", RABBITMQ_PASSWORD=PASSWORD)
    service = services["rabbitmq"]
    with (
        rabbitmq_server(folder, service["environment"], command=service["command"], config=config) as server,
        relay_to(server.port) as relay,
    ):
        url = services["worker"]["environment"]["HOSTWISE_BROKER"].replace("rabbitmq:5672", f"127.0.0.1:{relay.port}")
        yield SimpleNamespace(**vars(server), tls_port=tls_port, ca=ca, relay=relay, url=url, service=service)


@pytest.fixture(scope="module")
def fleet(rabbit, tmp_path_factory):
    folder = tmp_path_factory.mktemp("fleet")
    with fleet_of(folder, broker=rabbit.url, turn={"lease": 2}, **noting_in(folder)) as fleet:
        fleet.await_workers(1, "note")
        yield fleet


def test_the_compose_health_check_passes(rabbit):
    assert is_healthy(rabbit.service, env=rabbit.environment)


def test_waiting_etas_do_not_keep_a_due_host_from_a_small_pool(rabbit, new_fleet, site):
    """RabbitMQ 4 does not let a consumer raise its prefetch, as Celery does for each ETA.

    This comes before the tests that start the shared fleet, whose workers would take its messages.
    """
    fleet = new_fleet(workers=0, broker=rabbit.url, partitions=1)
    with celery_app_of(fleet).connection_for_read() as connection:
        assert connection.connection.server_properties["version"] >= "4"
    hosts = [f"blocked{number}.example" for number in range(50)]
    for host in hosts:
        fleet.crawler.block(host, 115)
    fleet.crawl().enqueue(f"http://{host}/" for host in hosts)
    fleet.start_worker("--autoscale", "8,2")
    woken = f"{fleet.state.database.prefixes[0]}woken"
    eventually(lambda: fleet.redis.client.zcard(woken) == len(hosts), timeout=90)
    crawl = fleet.crawl()
    crawl.enqueue([site().url()])
    crawl.wait(timeout=20)
    assert crawl.status().outcomes == {"fetched": 1}


def test_an_app_on_rabbitmq_gets_its_callbacks_and_can_inspect_our_workers(rabbit, redis, site, tmp_path):
    """Also before the shared fleet."""
    web = site()
    with running_proj(tmp_path, f"amqp://hostwise:{quote(PASSWORD, '')}@127.0.0.1:{rabbit.port}/", redis.url) as proj:
        proj.submit(web.url())
        assert proj.queues_inspected() > {"notes", "hostwise.fetch.0"}


@pytest.fixture
def sender(rabbit, new_fleet, monkeypatch):
    """An app on RabbitMQ, and its callbacks' way out, with no worker. The queue `full` holds one message."""
    monkeypatch.setattr(dispatching, "_RETRY_UNSENDABLE_AFTER", 0)
    fleet, url = new_fleet(workers=0), f"amqp://hostwise:{quote(PASSWORD, '')}@127.0.0.1:{rabbit.port}/"
    limit = {"x-max-length": 1, "x-overflow": "reject-publish"}
    queues = [Queue("full", Exchange("full"), "full", queue_arguments=limit), Queue("free", Exchange("free"), "free")]
    with Celery(broker=url, backend=fleet.redis.url, set_as_current=False) as app, app.connection() as connection:
        app.conf.task_queues = queues
        own = dispatching.CallbackPublisher(fleet.state, Settings(app="users"), app, Publisher(app).producer)
        channel = connection.default_channel

        def send(signature=None):
            """Returns how many callbacks still wait."""
            fleet.crawl().submit("no URL", link_error=signature)
            own.send_some()
            return Outbox(fleet.state.database).unsent_callbacks()

        def take(queue):
            return [one.headers["task"] for one in iter(lambda: channel.basic_get(queue, no_ack=True), None)]

        yield SimpleNamespace(send=send, take=take, channel=channel, to=lambda queue: app.signature("ok", queue=queue))
        for queue in queues:
            channel.queue_delete(queue.name)
        # An AsyncResult unsubscribes when it is collected, and would wait for a Redis that is gone.
        app.backend.result_consumer.subscribed_to.clear()


@pytest.mark.parametrize(
    "canvas",
    [
        lambda to: to("full"),
        lambda to: to("full") | to("free"),
        lambda to: chord([to("full")], to("free")),
        lambda to: group(to("full") | to("free"), app=to("full").app),
        lambda to: chord([to("full") | to("free")], to("free")) | to("free"),
    ],
)
def test_a_callback_that_rabbitmq_refuses_stays_until_it_is_taken(sender, canvas):
    assert sender.send(sender.to("full")) == 0
    assert sender.send(canvas(sender.to)) == 1
    assert sender.take("full") == ["ok"]
    assert (sender.send(), sender.take("full")) == (0, ["ok"])


def test_a_full_queue_holds_up_no_other(sender, caplog):
    assert sender.send([sender.to(queue) for queue in ("full", "full", "full", "free")]) == 2
    assert sender.take("free") == ["ok"]
    assert "is its queue full?" in caplog.text


def test_the_part_of_a_group_that_was_taken_is_not_sent_again(sender):
    waiting = [sender.send(group(sender.to(queue) for queue in ("free", "full", "full"))), sender.send()]
    assert (waiting, sender.take("full")) == ([1, 1], ["ok"])
    assert (sender.send(), sender.take("full"), sender.take("free")) == (0, ["ok"], ["ok"])


def test_a_callback_outlasts_the_deletion_of_its_queue(sender):
    sender.send(sender.to("free"))
    sender.channel.queue_delete("free")
    assert sender.send(sender.to("free")) == 1
    assert (sender.send(), sender.take("free")) == (0, ["ok"])


def test_pages_reach_the_handler_and_no_message_goes_through_redis(fleet, site):
    web = site({"/": page("/a", "/b"), "/a": Reply(body="first")})
    assert [result.outcome for result in fleet.run([web.url()], depth=1).values()] == ["fetched"] * 3
    assert notes_in(fleet.folder)[web.url("/a")] == "first"
    assert not fleet.redis.client.keys("_kombu*")


def test_a_handler_pool_that_forks_loses_no_message(fleet, site):
    web, logged = site(), len(fleet.log.read_text())
    [parent] = map(psutil.Process, fleet.worker_pids("note"))
    children = parent.children()
    for child in children:
        child.kill()
    eventually(lambda: set(parent.children()).difference(children))
    for url in web.urls(2):
        fleet.run([url])
    assert notes_in(fleet.folder).keys() >= set(web.urls(2))
    assert "(trying again)" not in fleet.log.read_text()[logged:]


def test_a_long_pause_ends_by_its_eta(fleet, site):
    web = site({"/": [Reply(429, headers={"Retry-After": 4}), Reply()]})
    crawl = fleet.crawl()
    crawl.enqueue([web.url()])
    database = fleet.state.database
    woken = f"{database.prefix_of(web.host)}woken"
    eventually(lambda: web.hits() and (database.redis.zscore(woken, web.host) or 0) / 1000 > web.hits()[0].at + 4)
    assert finish(crawl)[web.url()].outcome == "fetched"
    assert web.hits()[1].at - web.hits()[0].at >= 4


def test_a_killed_workers_host_is_taken_up_again(fleet, site):
    web, crawl = site({"/2": [Reply(delay=5), Reply()]}), fleet.crawl()
    [pid] = fleet.worker_pids()
    crawl.enqueue(web.urls(5))
    eventually(lambda: web.hits("/2"))
    os.kill(pid, signal.SIGKILL)
    assert [result.outcome for result in finish(crawl).values()] == ["fetched"] * 5
    assert len(web.hits("/2")) == 2
    assert notes_in(fleet.folder).keys() >= set(web.urls(5))


def test_workers_outlast_a_broker_outage(fleet, rabbit, site):
    web, crawl, logged = site(), fleet.crawl(), len(fleet.log.read_text())
    rabbit.relay.is_cut = True
    try:
        eventually(lambda: fleet.log.read_text()[logged:].count("Connection to broker lost") >= 2)
        crawl.enqueue(web.urls(3))
        eventually(lambda: "(trying again)" in fleet.log.read_text()[logged:])
    finally:
        rabbit.relay.is_cut = False
    assert [result.outcome for result in finish(crawl).values()] == ["fetched"] * 3
    assert "Lettuce" not in fleet.log.read_text()


@pytest.mark.parametrize(
    ("url", "fix"),
    [
        ("amqp://hostwise:{password}@127.0.0.1:{rabbit.port}/", None),
        ("amqp://hostwise:{password}!@127.0.0.1:{rabbit.port}/", "user and password"),
        ("amqps://hostwise:{password}@127.0.0.1:{rabbit.tls_port}/?ssl_ca_certs={rabbit.ca}", None),
        ("amqps://hostwise:{password}@127.0.0.1:{rabbit.tls_port}/", "ssl_ca_certs"),
    ],
)
def test_the_password_and_the_certificate_are_checked(rabbit, redis, url, fix):
    broker = url.format(rabbit=rabbit, password=PASSWORD)
    [finding] = [f for f in examine(load_settings(None, {"redis": redis.url, "broker": broker})) if f.check == "broker"]
    assert fix in finding.fix if fix else finding.level == "ok"
    assert "Lettuce" not in finding.message
