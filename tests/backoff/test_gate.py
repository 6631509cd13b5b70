"""The gate on a real Redis."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import asdict
from pathlib import Path

import pytest

from _hostwise_redis.database import Database
from hostwise import Crawler
from hostwise_backoff._curve import Curve
from hostwise_backoff._gate import Gates
from hostwise_backoff._pace import Pacer
from hostwise_backoff._signals import Signal
from tests.support.processes import eventually

HOST = "a.test"
CURVE = Curve(jitter=0)


@pytest.fixture
def gates(redis):
    with closing(Database(redis.url)) as database:
        yield Gates(database)


def signal(gates, retry_after=None, curve=CURVE):
    return gates.signal(HOST, Signal("HTTP 429", retry_after), curve=curve)


def incidents(redis):
    with Crawler(redis.url) as crawler:
        return crawler.incidents(HOST)


def test_fifty_reporters_at_once_escalate_once(gates, redis):
    together = threading.Barrier(50)

    def report(_):
        together.wait()
        return signal(gates)[1]

    with ThreadPoolExecutor(50) as pool:
        assert sum(pool.map(report, range(50))) == 1
    [incident] = incidents(redis)
    assert (incident.level, incident.folded, incident.cause) == (1, 49, "HTTP 429")
    assert (incident.end - incident.start).total_seconds() == pytest.approx(60, abs=0.01)


def test_a_block_is_only_extended(gates):
    first, _ = signal(gates, 100)
    signal(gates, 5)
    signal(gates)
    gates.impose(HOST, 1, cause="operator", curve=CURVE)
    gates.succeeded(HOST, CURVE)
    assert gates.read(HOST).block.until == first.until
    signal(gates, 500)
    assert 400 < gates.reserve(HOST, gap=0, patience=0).wait <= 500.01


def test_each_incident_is_on_record_one_level_higher(gates, redis):
    for _ in range(3):
        signal(gates, curve=Curve(base=0.02, jitter=0))
        eventually(lambda: not gates.read(HOST).blocked_for, step=0.01)
    found = [(one.level, round((one.end - one.start).total_seconds(), 2)) for one in incidents(redis)]
    assert found == [(3, 0.08), (2, 0.04), (1, 0.02)]


def test_the_state_expires_after_the_decay_and_the_incident_stays(gates, redis):
    curve = Curve(base=0.05, decay=1, jitter=0)
    block, _ = signal(gates, curve=curve)
    assert redis.client.keys("*gate:*")
    eventually(lambda: not redis.client.keys("*gate:*"))
    assert gates.read(HOST).now >= block.until + curve.decay
    assert signal(gates, curve=curve)[0].level == 1
    assert len(incidents(redis)) == 2


def test_starts_are_booked_a_gap_apart_and_a_refusal_books_nothing(gates):
    answers = [gates.reserve(HOST, gap=100, patience=150) for _ in range(4)]
    assert [(one.granted, round(one.wait, -2)) for one in answers] == [(1, 0), (1, 100), (0, 200), (0, 200)]


def test_those_who_queue_up_are_told_different_times_except_during_a_block(gates):
    def waits():
        return [round(gates.reserve(HOST, gap=100, patience=0, queue_up=True).wait, -2) for _ in range(3)]

    assert waits() == [0, 100, 200]
    signal(gates, 1000)
    assert waits() == [1000, 1000, 1000]


def test_a_call_that_is_sent_again_after_a_lost_reply_counts_once(redis):
    class Repeating(Database):
        def submit(self, calls):
            super().submit(calls)
            return super().submit(calls)

    with closing(Repeating(redis.url)) as database:
        gates = Gates(database)
        assert gates.reserve(HOST, gap=100, patience=0).granted
        assert signal(gates)[1]
        assert gates.read(HOST).block.folded == 0


def test_a_block_and_a_pace_stored_in_format_1_still_open(redis):
    stored = json.loads((Path(__file__).parent / "format_1_gate.json").read_text())
    with closing(Database(redis.url)) as database:
        fields = {name: json.dumps(stored[name]) for name in ("block", "pace")}
        redis.client.hset(f"{database.prefix_of(HOST)}gate:{HOST}", mapping=fields)
        gate = Gates(database).read(HOST)
    assert asdict(gate.block) == stored["block"]
    assert gate.pace.interval == stored["pace"]["interval"]
    # The lesson of the refusal that was still open is drawn again, by the present rules.
    assert Pacer(gate.pace, floor=0, curve=CURVE).gap(gate.block.until) == pytest.approx(stored["gap"], rel=0.1)
