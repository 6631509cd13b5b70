"""`celery -A hostwise.app worker -P gevent`: routing, ETAs, the broker's side, and shutdown."""

import subprocess
import threading
import zlib

import pytest

from tests.support.fleet import ENVIRONMENT, ROOT, finish, fleet_of
from tests.support.processes import eventually
from tests.support.web import Reply
from tests.tasks.plain_celery import CELERY, celery_app_of, hosts_queued_on, leases, start_plain_worker

SERVED, UNSERVED = "hostwise.fetch.0", "hostwise.fetch.1"
SLOW_CLOCK = {"PYTHONPATH": f"{ROOT}/tests/faults/wrong_clock:{ROOT}", "CLOCK_ERROR": "-600"}


def addresses(partition):
    candidates = (f"127.0.201.{number}" for number in range(1, 250))
    return (address for address in candidates if zlib.crc32(address.encode()) % 2 == partition)


served_addresses = addresses(0)
OWN_QUEUE_HOST = next(served_addresses)


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    hosts = {OWN_QUEUE_HOST: {"queue": "special"}}
    with fleet_of(tmp_path_factory.mktemp("fleet"), workers=0, partitions=2, hosts=hosts) as fleet:
        start_plain_worker(fleet, "-Q", SERVED, environment=SLOW_CLOCK)
        fleet.await_workers(1)
        fleet.celery = celery_app_of(fleet)
        yield fleet


def held_etas(fleet):
    replies = fleet.celery.control.inspect(limit=1).scheduled() or {}
    return [entry["request"]["args"] for entries in replies.values() for entry in entries]


def unacknowledged(fleet):
    return fleet.redis.client.keys("*unacked*")


def test_a_host_goes_to_its_partitions_queue_or_to_the_one_its_pattern_names(fleet, site):
    served, unserved, own = (site(address=a) for a in (next(served_addresses), next(addresses(1)), OWN_QUEUE_HOST))
    crawl = fleet.crawl()
    crawl.enqueue([served.url(), unserved.url(), own.url()])
    eventually(lambda: hosts_queued_on(fleet, UNSERVED) and hosts_queued_on(fleet, "special") and crawl.status().done)
    assert hosts_queued_on(fleet, UNSERVED) == {unserved.host}
    assert hosts_queued_on(fleet, "special") == {own.host}
    assert (served.paths(), unserved.log, own.log) == (["/"], [], [])

    for queue in (UNSERVED, "special"):
        fleet.celery.control.add_consumer(queue)
    assert {result.outcome for result in finish(crawl).values()} == {"fetched"}


def test_a_worker_with_a_slow_clock_does_not_sit_on_an_eta(fleet, site):
    web = site({"/": [Reply(429, headers={"Retry-After": "1"}), Reply()]}, address=next(served_addresses))
    assert fleet.run([web.url()])[web.url()].outcome == "fetched"
    assert web.hits()[1].at - web.hits()[0].ended >= 1
    assert web.host not in str(held_etas(fleet))


def test_a_held_eta_is_never_on_record_as_unacknowledged_and_a_reconnect_loses_no_host(fleet, site):
    web, crawl = site(address=next(served_addresses)), fleet.crawl()
    fleet.crawler.block(web.host, 100)
    crawl.enqueue([web.url()])
    eventually(lambda: web.host in str(held_etas(fleet)))
    assert unacknowledged(fleet) == []

    eventually(lambda: [fleet.redis.client.client_kill_filter(_id=c["id"]) for c in blocked_readers(fleet)])
    eventually(lambda: "Connection to broker lost" in fleet.log.read_text() and blocked_readers(fleet))
    assert unacknowledged(fleet) == []
    fleet.crawler.unblock(web.host)
    assert finish(crawl)[web.url()].outcome == "fetched"


def blocked_readers(fleet):
    return [client for client in fleet.redis.client.client_list() if client["cmd"] == "brpop"]


def test_sigterm_finishes_the_request_in_flight_and_hands_the_lease_back(new_fleet, site):
    fleet, may_answer = new_fleet(workers=0), threading.Event()
    web, blocked = site({"/0": lambda _: may_answer.wait(60) and Reply()}), site()
    worker, crawl = start_plain_worker(fleet), fleet.crawl()
    fleet.celery = celery_app_of(fleet)
    fleet.crawler.block(blocked.host, 110)
    crawl.enqueue([*web.urls(5), blocked.url()])
    eventually(lambda: web.hits() and held_etas(fleet), timeout=90)

    worker.terminate()
    eventually(lambda: "Warm shutdown" in fleet.log.read_text())
    may_answer.set()
    assert worker.wait(60) == 0
    assert [(result.url, result.outcome) for result in crawl.results()] == [(web.url("/0"), "fetched")]
    assert (web.paths(), leases(fleet), fleet.worker_pids(), unacknowledged(fleet)) == (["/0"], 0, [], [])
    assert "Traceback" not in fleet.log.read_text()


def test_another_pool_is_refused_in_one_line(fleet):
    done = subprocess.run([*CELERY, "worker"], cwd=fleet.folder, env=ENVIRONMENT, capture_output=True, text=True)
    assert done.returncode != 0
    assert done.stderr.splitlines()[-1] == "hostwise: fetching needs the gevent pool: add -P gevent"
    assert "Traceback" not in done.stderr


def test_users_code_is_imported_from_the_working_folder(new_fleet, site):
    fleet = new_fleet(workers=0)
    (fleet.folder / "mine.py").write_text("from socket import getaddrinfo\n")
    start_plain_worker(fleet, environment={"HOSTWISE_DNS__RESOLVER": "mine:getaddrinfo"})
    assert [result.outcome for result in fleet.run([site().url()]).values()] == ["fetched"]
