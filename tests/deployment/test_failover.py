"""A fleet goes on by itself when the primary of its state and broker changes."""

import contextlib
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from hostwise import Crawler
from hostwise._api.doctor import examine, examine_this_machine
from hostwise._settings.sources import load_settings
from hostwise_backoff import HostBlocked, SharedHosts
from tests.deployment.handlers import notes_in, noting_in
from tests.deployment.relay import relay_to
from tests.support.fleet import finish, fleet_of
from tests.support.processes import eventually
from tests.support.redis_server import redis_server
from tests.support.sentinel import PASSWORD, SENTINEL_PASSWORD, replicate, watched_by_sentinels
from tests.support.web import Reply, sites
from tests.tasks.plain_celery import celery_app_of

RECOVERY = 60
# Work whose end was among the writes that the failover lost is taken up again only after these.
LIMITS = {"turn": {"lease": 5}, "stage": {"note": {"timeout": 10}}}


@contextlib.contextmanager
def behind_one_address(folder):
    """As a managed service is: the address stays, and leads new connections to the new primary."""
    with redis_server(folder / "a") as old, redis_server(folder / "b") as new, relay_to(old.port) as relay:
        replicate(new, old)

        def promote():
            written = old.client.info("replication")["master_repl_offset"]
            eventually(lambda: new.client.info("replication")["slave_repl_offset"] >= written)
            new.client.replicaof("NO", "ONE")
            relay.target = new.port

        yield f"redis://127.0.0.1:{relay.port}/0", old, new, relay, promote


@contextlib.contextmanager
def old_connections_fall_silent(folder):
    with behind_one_address(folder) as (url, _, _, relay, promote):
        yield url, lambda: (promote(), relay.silence())


@contextlib.contextmanager
def old_primary_becomes_a_replica(folder):
    with behind_one_address(folder) as (url, old, new, _, promote):
        yield url, lambda: (promote(), replicate(old, new))


@contextlib.contextmanager
def sentinels_replace_a_frozen_primary(folder):
    with watched_by_sentinels(folder) as watched:
        try:
            yield watched.url, lambda: watched.primary.process.send_signal(signal.SIGSTOP)
        finally:
            watched.primary.process.kill()


def outlast(failover, folder):
    with (
        failover(folder) as (url, fail),
        sites() as site,
        fleet_of(folder, redis=url, **LIMITS, **noting_in(folder)) as fleet,
    ):
        fleet.await_workers(1, "note")
        workers, shared = fleet.worker_pids() + fleet.worker_pids("note"), SharedHosts(url)
        fleet.crawler.block("blocked.example", "1h")
        assert shared.due_in("blocked.example") > 3000
        webs, crawl = [site({"*": Reply(delay=0.2)}) for _ in range(4)], fleet.crawl()
        urls = [url for web in webs for url in web.urls(20)]
        crawl.enqueue(urls)
        eventually(lambda: notes_in(folder))
        fail()
        assert len(notes_in(folder)) < len(urls)
        failed_at = time.monotonic()
        assert {result.outcome for result in finish(crawl).values()} == {"fetched"}
        assert len(fleet.run([site().url()])) == 1
        assert time.monotonic() - failed_at < RECOVERY
        assert notes_in(folder).keys() > set(urls)
        with pytest.raises(HostBlocked):
            shared.wait("blocked.example")
        shared.wait("another.example")
        # Nothing is left that only a timeout gets past, and no process has been replaced.
        logged, web = fleet.log.read_text(), site()
        assert len(fleet.run(web.urls(20))) == 20
        assert "trying again" not in fleet.log.read_text()[len(logged) :]
        eventually(lambda: fleet.worker_pids() + fleet.worker_pids("note") == workers)
        eventually(lambda: len(celery_app_of(fleet).control.ping(limit=2)) == 2)
        findings = examine(load_settings(fleet.config))
        assert {finding.check for finding in findings if finding.level != "ok"} == {"persistence"}
        assert not any(secret in logged + str(findings) for secret in (PASSWORD[:5], SENTINEL_PASSWORD))


def sweep_against_a_mute_broker(folder):
    with (
        redis_server(folder / "broker") as broker,
        sites() as site,
        fleet_of(folder, broker=broker.url) as fleet,
    ):
        settings, crawl = load_settings(fleet.config), fleet.crawl()

        def health():
            return [(finding.check, finding.level) for finding in examine_this_machine(settings)]

        fleet.run([site().url()])  # a worker that is still starting would fail in another way
        assert health() == [("workers", "ok")]
        broker.process.send_signal(signal.SIGSTOP)
        try:
            crawl.enqueue([site().url()])
            eventually(lambda: health() == [("sweep", "problem")], timeout=60, step=1)
        finally:
            broker.process.send_signal(signal.SIGCONT)
        assert len(finish(crawl)) == 1
        eventually(lambda: health() == [("workers", "ok")], step=0.5)


FAILOVERS = [old_connections_fall_silent, old_primary_becomes_a_replica, sentinels_replace_a_frozen_primary]


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """All at once, because they spend their time waiting for timeouts."""
    with ThreadPoolExecutor(4) as pool:
        runs = {form: pool.submit(outlast, form, tmp_path_factory.mktemp(form.__name__)) for form in FAILOVERS}
        yield runs | {"health": pool.submit(sweep_against_a_mute_broker, tmp_path_factory.mktemp("health"))}


@pytest.mark.parametrize("failover", FAILOVERS)
def test_workers_and_clients_go_on_after_a_failover(runs, failover):
    runs[failover].result()


def test_the_health_check_fails_while_the_sweep_does_not_turn(runs):
    runs["health"].result()


def test_a_client_follows_the_primary_without_an_error(tmp_path):
    with old_primary_becomes_a_replica(tmp_path) as (url, fail), Crawler(url) as scripts, Crawler(url) as commands:
        crawl = scripts.crawl()
        fail()
        assert crawl.enqueue(["http://example.test/"]).accepted == 1
        assert commands._deployment.state.database.redis.set("key", 1)


def test_doctor_names_a_replica(tmp_path):
    with behind_one_address(tmp_path) as (_, _, replica, _, _):
        findings = examine(load_settings(None, {"redis": replica.url}))
    assert any(finding.level == "problem" and "it is a replica" in finding.message for finding in findings)
