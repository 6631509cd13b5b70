"""`hostwise demo`, as a newcomer runs it."""

import shlex
import socket
import subprocess
from collections import Counter

import pytest

from hostwise._cli import demo_web
from hostwise._cli.demo import _fresh_folder
from hostwise._errors import UsageError
from tests.support.fleet import ENVIRONMENT, HOSTWISE, hostwise, read_results
from tests.support.processes import free_port, running


def test_the_demo_ignores_the_users_settings_runs_twice_and_suggests_commands_that_work(tmp_path):
    out = tmp_path / "my demo"
    (tmp_path / "hostwise.toml").write_text(f'redis = "redis://127.0.0.1:{free_port()}"\nrobots.obey = false\n')
    env = {**ENVIRONMENT, "HOSTWISE_POLITENESS__DELAY": "nonsense", "HOSTWISE_CONFIG": "missing.toml"}
    first_run = [*HOSTWISE, "demo", "--out", out.name]
    with running(first_run, cwd=tmp_path, env=env, stderr=subprocess.PIPE, text=True) as first, first.stderr:
        assert any("busy.demo.test is paused until" in line for line in first.stderr)
        first.terminate()
        assert first.wait(60) == 130

    done = hostwise("demo", "--out", out.name, cwd=tmp_path, env=env)
    outcomes = Counter(row["outcome"] for row in read_results(out).values())
    assert outcomes == {"fetched": 37, "redirected": 1, "dead": 1, "disallowed": 1}
    assert done.stdout.count("busy.demo.test answered HTTP 429") == 1
    assert "flaky.demo.test answered 500, 500, 404 for robots.txt" in done.stdout

    commands = done.stdout.partition("Try next:\n")[2].splitlines()
    expected = ["is finished: 40 done", "HTTP 429", "404", "<h1>docs.demo.test/new", "/private,disallowed"]
    for command, text in zip(commands, expected, strict=True):
        assert text in subprocess.check_output(shlex.split(command), cwd=tmp_path, env=env, text=True)


def test_a_folder_that_is_not_the_demos_is_left_alone(tmp_path):
    (tmp_path / "warc").mkdir()
    done = hostwise("demo", "--out", tmp_path, cwd=tmp_path, expect=2)
    assert "give --out a new or empty folder" in done.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["warc"]


def test_pages_that_a_later_crawl_put_in_the_demos_folder_are_not_deleted(tmp_path):
    with _fresh_folder(tmp_path):
        (tmp_path / "warc").mkdir()
        (tmp_path / "warc/demo.warc.gz").touch()
        with pytest.raises(UsageError, match="another demo is running"), _fresh_folder(tmp_path):
            pass
    (tmp_path / "warc/theirs.warc.gz").touch()
    with pytest.raises(UsageError, match="another crawl"), _fresh_folder(tmp_path):
        pass
    assert (tmp_path / "warc/theirs.warc.gz").exists()


def test_the_demo_needs_only_one_loopback_address_and_resolves_no_other_name():
    assert {demo_web.resolve(host, None)[0][4][0] for host in demo_web.HOSTS} == {"127.0.0.1"}
    with pytest.raises(socket.gaierror):
        demo_web.resolve("other.test", None)
