"""The judge must be able to fail."""

import gzip
from collections import Counter
from types import SimpleNamespace

import pytest

from tests.faults import judge
from tests.faults.judge import Fault
from tests.faults.payments import wrong_payments
from tests.faults.run import damaged_files
from tests.faults.web import Request

DELAYS = {"a": 1.0, "b": 1.0}


def log_of(*times, host="a", worker="one", first_page=0, status=200):
    return [Request(at, host, f"/{page}", status, worker) for page, at in enumerate(times, first_page)]


@pytest.mark.parametrize(
    ("outcomes", "requested", "violations"),
    [
        ([("u", "fetched")], {"u"}, 0),
        ([], {"u"}, 1),
        ([("u", "fetched"), ("u", "fetched")], {"u"}, 1),
        ([("u", "gave_up")], {"u"}, 1),
        ([("u", "fetched"), ("stray", "fetched")], {"u", "stray"}, 1),
        ([("u", "fetched")], set(), 1),
    ],
)
def test_every_url_needs_exactly_its_one_outcome(outcomes, requested, violations):
    assert len(judge.wrong_outcomes({"u": "fetched"}, outcomes, requested)) == violations


@pytest.mark.parametrize(
    ("calls", "violations"),
    [
        ([("u", "ok", "end", 1), ("u", "ok", "end", 1)], 0),
        ([], 1),
        ([("u", "ok", "end", 1), ("u", "ok", "end", 2)], 1),
        ([("u", "bad", "end", 1)], 1),
        ([("u", "ok", "u", 1)], 1),
        ([("u", "ok", "end", 1), ("stray", "ok", "end", 1)], 2),
    ],
)
def test_a_callback_comes_at_least_once_and_always_with_one_id(calls, violations):
    assert len(judge.wrong_callbacks({"u": ("ok", "end")}, calls)) == violations


@pytest.mark.parametrize(("at", "violations"), [(10.09, 0), (10.11, 1), (19.99, 1), (20, 0)])
def test_a_request_inside_a_block_is_found(at, violations):
    assert len(judge.impolite_requests(log_of(at), DELAYS, {"a": [(10, 20)]}, [])) == violations


def test_a_broken_delay_is_found_across_workers():
    assert judge.impolite_requests(log_of(0, 1, 2), DELAYS, {}, []) == []
    assert len(judge.impolite_requests(log_of(0, 1) + log_of(1.99, worker="two"), DELAYS, {}, [])) == 1


def test_a_freeze_excuses_one_request_of_the_frozen_worker_at_its_thaw():
    def violations(*late):
        log = log_of(19.5, 20.5, worker="two") + log_of(19.5, host="b", worker="two") + list(late)
        return judge.impolite_requests(log, DELAYS, {}, [Fault("freeze", 0, 20, "one")])

    assert not violations(*log_of(20.01))
    assert violations(*log_of(20.01), *log_of(20.02, host="b"))
    assert violations(*log_of(20.01, worker="three"))
    assert violations(*log_of(30, worker="two"), *log_of(30.1))


@pytest.mark.parametrize(("resumed", "violations"), [(39, 0), (41, 1)])
def test_a_host_that_stands_still_after_a_kill_is_found(resumed, violations):
    log = log_of(9) + log_of(resumed, worker="two")
    assert len(judge.stuck_hosts(log, [Fault("kill", 10, 10, "one")])) == violations


@pytest.mark.parametrize(
    ("pages", "fault", "violations"),
    [
        (8, Fault("kill", 10, 10, "one"), 0),
        (9, Fault("kill", 10, 10, "one"), 1),
        (1, Fault("kill", 10, 10, "two"), 1),
        (1, Fault("kill", 50, 50, "one"), 1),
        (1, Fault("double", 10, 10), 1),
    ],
)
def test_repeats_need_a_fault_that_loses_work_and_are_bounded(pages, fault, violations):
    log = log_of(*range(pages)) + log_of(*range(30, 30 + pages), worker="three")
    assert len(judge.too_many_repeats(log, [fault])) == violations


def test_a_retry_after_a_throttle_is_no_repeat():
    assert judge.too_many_repeats(log_of(0, status=429) + log_of(5), []) == []


def test_a_fault_that_hit_nothing_fails_the_run():
    faults = [Fault("kill", 10, 10, "idle"), Fault("purge", 20, 21, messages=0)]
    assert len(judge.missed_faults(log_of(9, 11), {}, faults)) == 3


def test_a_torn_warc_file_is_found(tmp_path):
    record = gzip.compress(b"WARC/1.1\r\nWARC-Type: resource\r\nContent-Length: 2\r\n\r\nok\r\n\r\n")
    (tmp_path / "warc").mkdir()
    (tmp_path / "warc/whole.warc.gz").write_bytes(record)
    (tmp_path / "warc/torn.warc.gz").write_bytes(record + record[:-9])
    assert [damage.split()[0] for damage in damaged_files(tmp_path)] == ["torn.warc.gz"]


def test_a_payment_that_is_doubled_lost_or_misreported_is_noticed():
    def result(url, outcome, reason=""):
        return SimpleNamespace(url=url, outcome=outcome, reason=reason)

    sound = [result("paid", "fetched"), result("unsure", "gave_up", "it may have arrived")]
    assert wrong_payments(Counter(["paid"]), sound, 2) == []
    faulty = [result("twice", "fetched"), result("never", "fetched"), result("silent", "gave_up")]
    assert len(wrong_payments(Counter(["twice", "twice"]), faulty, 4)) == 4
