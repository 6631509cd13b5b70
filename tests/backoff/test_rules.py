"""Rules that are set at run time, and paces that are forgotten, on a real Redis."""

from contextlib import closing
from datetime import timedelta
from types import SimpleNamespace

import pytest

from _hostwise_redis.database import Database
from hostwise_backoff import HostNotDue, SharedHosts
from hostwise_backoff._curve import Curve
from hostwise_backoff._gate import Gates
from hostwise_backoff._host_control import HostControl
from hostwise_backoff._rules import HostRule, HostRules, RuleSet

HOST = "www.a.test"


@pytest.fixture
def database(redis):
    with closing(Database(redis.url)) as database:
        yield database


@pytest.fixture
def control(database):
    return HostControl(database, configured_delay=lambda host: 0)


@pytest.fixture
def hosts(redis):
    with closing(SharedHosts(redis.url, delay=0, max_wait=0)) as hosts:
        yield hosts


def answer(status, headers=None):
    return SimpleNamespace(url=f"http://{HOST}/", status_code=status, headers=headers or {}, elapsed=timedelta(0))


def test_each_value_comes_from_the_most_specific_rule_that_sets_it():
    rules = RuleSet(1, [HostRule(HOST, delay=0), HostRule("*.a.test", 5, 2), HostRule("*.test", 9, 3)])
    assert rules.for_host(HOST) == HostRule(HOST, 0, 2)
    assert rules.for_host("b.test") == HostRule("b.test", 9, 3)
    assert (rules.delay(HOST, 1), rules.delay("b.example", 1)) == (0, 1)


def test_a_rule_is_merged_replaced_and_cleared_and_each_change_is_a_revision(database):
    writer, reader, revisions = HostRules(database), HostRules(database), [0]

    def after(rule, **options):
        writer.write(rule, **options)
        rules = reader.read()
        assert rules.revision > revisions[-1]
        revisions.append(rules.revision)
        return list(rules.by_pattern.values())

    assert after(HostRule("*.test", delay=0.25)) == [HostRule("*.test", 0.25)]
    assert after(HostRule("*.test", connections=4)) == [HostRule("*.test", 0.25, 4)]
    assert after(HostRule("*.test", delay=0), replace=True) == [HostRule("*.test", 0)]
    assert after(HostRule("*.test"), replace=True) == []
    assert reader.read() is reader.current()


@pytest.mark.parametrize("pattern", [HOST, "*.a.test"])
def test_a_rule_binds_a_client_and_a_new_delay_moves_the_start_that_was_booked(control, hosts, pattern):
    hosts.wait(HOST)
    control.set(HostRule(pattern, delay=600))
    hosts.wait(HOST)
    with pytest.raises(HostNotDue):
        hosts.wait(HOST)
    assert control.set(HostRule(pattern, delay=100)) == [HOST]
    assert 50 < hosts.due_in(HOST) < 100
    control.set(HostRule(pattern), clear=True)
    assert hosts.due_in(HOST) < 0.01


def test_a_shorter_delay_does_not_undercut_the_learned_pace_until_that_is_forgotten(control, hosts):
    hosts.report(answer(200, {"RateLimit-Policy": "1;w=60"}))
    control.set(HostRule("*.test", delay=0.001))
    assert hosts.due_in(HOST) > 30
    control.set(HostRule("*.test"), forget_pace=True)
    assert hosts.due_in(HOST) < 0.01


def test_a_forgotten_pace_is_not_written_back_by_one_who_read_it_before(database, control, hosts):
    gates = Gates(database)
    hosts.report(answer(200, {"RateLimit-Policy": "1;w=60"}))
    stale = gates.read(HOST)
    control.set(HostRule(HOST), forget_pace=True)
    database.run(gates.pace_call(HOST, stale.pace, 7, resets=stale.pace_resets))
    assert (gates.read(HOST).pace, gates.read(HOST).crawl_delay) == (None, 7)
    hosts.report(answer(200, {"RateLimit-Policy": "1;w=20"}))
    assert gates.read(HOST).pace.interval == pytest.approx(20, rel=0.05)


def test_unblock_forgets_the_pace_that_the_incident_taught(database, control, hosts):
    for status in (200, 200, 200, 429):
        hosts.report(answer(status))
    assert Gates(database).read(HOST).pace.interval > 5
    control.unblock(HOST, Curve())
    hosts.wait(HOST)
    hosts.report(answer(200))
    assert hosts.due_in(HOST) < 0.01


def test_lifting_an_operators_own_block_keeps_the_pace(database, control, hosts):
    hosts.report(answer(200, {"RateLimit-Policy": "1;w=60"}))
    Gates(database).impose(HOST, 3600, cause="asked", curve=Curve())
    control.unblock(HOST, Curve())
    assert 30 < hosts.due_in(HOST) < 63
