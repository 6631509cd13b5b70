import json
import socket

import pytest
from celery import Celery

from _hostwise_redis.database import FORMAT_KEY, FORMAT_VERSION
from hostwise import Crawler
from hostwise._api.doctor import _judge_version, examine, examine_this_machine
from hostwise._core.state.fleet import WorkerRecord
from hostwise._settings.secrets import comparable
from hostwise._settings.sources import load_settings
from tests.deployment.handlers import noting_in
from tests.support.fleet import hostwise
from tests.support.processes import free_port
from tests.support.redis_server import redis_server


def ills(check, **settings):
    found = [f for f in examine(load_settings(None, settings)) if f.check == check and f.level != "ok"]
    assert all(finding.fix for finding in found)
    return found


def announce(redis, name, *, version="hostwise/1", age=0, **overrides):
    settings = load_settings(None, overrides)
    with Crawler(redis.url) as crawler:
        queues, seen_at = settings.queues_of("fetch"), crawler._deployment.state.now() - age
        crawler._deployment.state.fleet.announce(
            WorkerRecord(name, ["fetch"], queues, 2, version, comparable(settings), seen_at)
        )


def test_gaps_in_a_real_fleet_are_named_until_they_are_filled(new_fleet, tmp_path):
    fleet = new_fleet(workers=0, partitions=2, hosts={"slow.example": {"queue": "slow"}}, **noting_in(tmp_path))
    fleet.redis.client.config_set("appendonly", "yes")
    fleet.start_worker("--queue", "hostwise.fetch.0")
    fleet.await_workers(1)
    problems = [f for f in json.loads(fleet.cli("doctor", "--json", expect=1).stdout) if f["level"] != "ok"]
    assert [(f["message"].rpartition(" ")[2], f["fix"]) for f in problems] == [
        ("hostwise.fetch.1", "run `hostwise worker --stage fetch`"),
        ("slow", "run `hostwise worker --queue slow`"),
        ("hostwise.handler.note.0", "run `hostwise worker --stage note`"),
    ]
    assert len(ills("workers", redis=fleet.redis.url, partitions=2)) == 3, "without the workers' settings file too"

    fleet.start_worker("--set", "stage.fetch.concurrency=10", "--out", "elsewhere")
    fleet.await_workers(2)
    fleet.await_workers(1, "note")
    assert {line.split()[0] for line in fleet.cli("doctor").stdout.splitlines()} == {"ok"}


def test_settings_and_releases_that_differ_are_named_with_their_workers(redis):
    announce(redis, "a:1")
    announce(redis, "b:1", version="hostwise/2", politeness={"delay": 2}, hosts={"x.example": {"http": {"timeout": 1}}})
    announce(redis, "silent:1", age=60, robots={"obey": False})
    assert [finding.message for finding in ills("settings", redis=redis.url)] == [
        "workers run different releases: hostwise/1 on a:1; hostwise/2 on b:1",
        "hosts.x.example differs: not set on a:1; set on b:1",
        "politeness.delay differs: 1.0 on a:1; 2.0 on b:1",
    ]


def test_a_machine_is_healthy_only_by_its_own_workers(redis):
    settings = load_settings(None, {"redis": redis.url})
    announce(redis, "another-machine:1")
    assert [finding.level for finding in examine_this_machine(settings)] == ["problem"]
    announce(redis, f"{socket.gethostname()}:1")
    assert [finding.level for finding in examine_this_machine(settings)] == ["ok"]


@pytest.mark.parametrize(
    ("options", "check", "levels"),
    [
        ("", "persistence", ["problem"]),
        ("--save 60 1", "persistence", ["warning"]),
        ("--appendonly yes --appendfsync no", "persistence", ["warning"]),
        ("--appendonly yes", "persistence", []),
        ("--rename-command CONFIG hidden", "persistence", ["warning"]),
        ("--rename-command CONFIG hidden --appendonly yes", "persistence", []),
        ("--rename-command CONFIG hidden --maxmemory 1gb --maxmemory-policy volatile-lru", "eviction", ["problem"]),
        ("--maxmemory-policy allkeys-lru", "eviction", ["warning"]),
        ("--maxmemory 1gb", "eviction", []),
        ("--maxmemory 100kb", "eviction", ["problem"]),
    ],
)
def test_a_redis_that_could_lose_work_is_reported(tmp_path, options, check, levels):
    with redis_server(tmp_path, *options.split()) as server:
        assert [finding.level for finding in ills(check, redis=server.url)] == levels


@pytest.mark.parametrize(("version", "level"), [("6.0.16", "problem"), ("6.2.0", "ok"), ("10.0.1", "ok")])
def test_an_old_redis_is_a_problem(version, level):
    assert _judge_version({"redis_version": version}).level == level


def test_an_older_format_is_named_and_left_as_it_is(redis):
    redis.client.hset(FORMAT_KEY, mapping={"version": 1, "partitions": 16})
    [finding] = ills("format", redis=redis.url)
    assert "migrates" in finding.fix
    assert redis.client.hget(FORMAT_KEY, "version") == b"1"


def test_callbacks_that_no_worker_sends_are_a_warning(redis):
    with Crawler(redis.url) as crawler:
        assert not ills("callbacks", redis=redis.url)
        crawler.crawl().submit("not a url", link_error=Celery(set_as_current=False).signature("complain"))
    [finding] = ills("callbacks", redis=redis.url)
    assert (finding.level, finding.message) == ("warning", "callbacks wait to be sent: 1")


def test_an_empty_redis_is_left_empty(redis):
    assert [finding.message for finding in ills("workers", redis=redis.url, partitions=4)] == ["no worker is running"]
    assert redis.client.keys() == []


def test_servers_that_do_not_answer_are_findings():
    settings = {"redis": f"redis://127.0.0.1:{free_port()}", "broker": f"amqp://a:b@127.0.0.1:{free_port()}"}
    for check in settings:
        [finding] = ills(check, **settings)
        assert "refused" in finding.message


def test_inert_backoff_is_a_warning(tmp_path):
    [finding] = ills("backoff", out=tmp_path, backoff={"factor": 1})
    assert (finding.level, finding.message) == ("warning", "backoff.factor is 1: blocks never grow")


def test_an_embedded_state_is_examined_but_never_created(tmp_path):
    assert not ills("redis", out=tmp_path / "out")
    assert not (tmp_path / "out").exists()
    Crawler.local(tmp_path / "out", processes=0, partitions=4).close()
    assert {f.level for f in examine(load_settings(None, {"out": tmp_path / "out", "partitions": 4}))} == {"ok"}
    assert [finding.fix for finding in ills("format", out=tmp_path / "out", partitions=16)] == ["set partitions = 4"]
    assert not ills("format", out=tmp_path / "out")


@pytest.mark.parametrize(
    ("stored", "status", "fix"),
    [
        ({"version": FORMAT_VERSION + 1}, 1, "upgrade hostwise"),
        ({"version": FORMAT_VERSION, "partitions": 4}, 2, "set partitions = 4"),
    ],
)
def test_a_state_of_another_shape_is_refused_in_one_line(redis, tmp_path, stored, status, fix):
    redis.client.hset(FORMAT_KEY, mapping=stored)
    flags = ("--redis", redis.url, "--set", "partitions=16")
    [line] = hostwise("worker", *flags, cwd=tmp_path, expect=status).stderr.splitlines()
    assert line.endswith(fix)
    assert [finding.fix for finding in ills("format", redis=redis.url, partitions=16)] == [fix]
    assert redis.client.keys() == [FORMAT_KEY.encode()]
