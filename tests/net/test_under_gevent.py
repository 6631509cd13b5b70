"""Patching cannot be undone, so the tests of waiting run once more in a process of their own."""

import gzip
import socket
import subprocess
import sys
from pathlib import Path

import gevent
import pytest
from gevent.monkey import get_original

from hostwise._http.clock import is_cooperative
from hostwise._http.failures import DeadlineExceeded, LookupFailed, UsersCodeFailed
from hostwise._http.resolver import Resolver
from hostwise._trouble import LocalTrouble
from tests.net.conftest import loopback_only
from tests.net.test_users_adapters import Wrapping
from tests.net.wire import CLOSE, drip, response

PATCHED_PYTEST = "from gevent import monkey; monkey.patch_all(); import pytest; raise SystemExit(pytest.main())"
patched = pytest.mark.skipif(not is_cooperative(), reason="runs in the patched process")


def test_the_client_works_under_gevent():
    here = Path(__file__)
    tests = [here, *map(here.with_name, ["test_client.py", "test_close_notify.py", "test_resolver.py"])]
    tests += [f"{here.with_name('test_framing.py')}::test_bytes_that_come_while_idle_never_reach_the_next_url"]
    wanted = "not subclass and not test_the_client_works_under_gevent"
    command = [sys.executable, "-c", PATCHED_PYTEST, "-q", "-p", "no:cacheprovider", "-k", wanted, *tests]
    run = subprocess.run(command, capture_output=True, text=True, check=False)
    assert run.returncode == 0, run.stdout + run.stderr
    assert "skipped" not in run.stdout


@patched
def test_gevent_stops_any_adapter_at_the_deadline(new_client, serve):
    server = serve([b"HTTP/1.1 200 OK\r\nA: ", *drip(b"x" * 100_000), CLOSE])
    with pytest.raises(DeadlineExceeded):
        new_client(Wrapping, deadline=0.3).get(server.url(), max_body=100)


@patched
def test_gevent_stops_a_hook_that_hangs(new_client, serve):
    with pytest.raises(UsersCodeFailed, match="did not return"):
        new_client("fast", deadline=0.1, before_request=lambda _: gevent.sleep(30)).get(serve().url())


def stall_the_loop(_):
    get_original("time", "sleep")(1.2)


@patched
def test_a_stalled_loop_is_neither_timeout_nor_deadline_nor_latency(new_client, adapter, serve):
    server = serve([stall_the_loop, 0.05, response()])
    assert new_client(adapter, timeout=0.9, deadline=1).get(server.url()).latency < 0.9


@patched
def test_another_librarys_timeout_in_a_stall_is_our_own_trouble(new_client, serve):
    with pytest.raises(LocalTrouble, match="too busy"):
        new_client(Wrapping, timeout=0.9).get(serve([stall_the_loop, 30]).url())


@patched
def test_checking_a_large_body_lets_others_run(new_client, serve):
    server, turns = serve(response(gzip.compress(bytes(15 << 20)) * 2, b"Content-Encoding: gzip")), []

    def count_turns():
        for turn in range(1000):
            turns.append(turn)
            gevent.sleep(0)

    new_client("fast").get(server.url(), max_body=30 << 20, wants_body=lambda *_: gevent.spawn(count_turns) or True)
    assert len(turns) > 50


@patched
def test_dead_name_servers_hold_up_no_other_name():
    pool, outage = gevent.get_hub().threadpool, get_original("_thread", "allocate_lock")()
    pool.maxsize = 64
    outage.acquire()

    def blocking_getaddrinfo(host, *query):
        if host.startswith("dead"):
            with outage:
                raise socket.gaierror(socket.EAI_AGAIN, "Temporary failure in name resolution")
        return loopback_only(host, *query)

    resolver = Resolver(lambda *query: pool.apply(blocking_getaddrinfo, query))

    def outcome(name):
        try:
            return resolver.resolve(name, timeout=20)
        except LookupFailed:
            return None

    dead = [gevent.spawn(outcome, f"dead{number}.test") for number in range(300)]
    healthy = [gevent.spawn(outcome, f"good{number}.test") for number in range(700)]
    try:
        assert {lookup.get() for lookup in healthy} == {("127.0.0.1",)}
    finally:
        outage.release()
    assert {lookup.get() for lookup in dead} == {None}
