"""The embedded server, as the commands that share it see it."""

import json
import os
import random
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest

from hostwise import Crawler, HostwiseError
from hostwise._worker.embedded import find_server
from tests.support.fleet import ENVIRONMENT, HOSTWISE, QUICK, hostwise, read_results, write_settings
from tests.support.processes import eventually, running
from tests.support.web import Reply


def open_state(out):
    return Crawler.local(out, processes=0)


def socket_of(out):
    return Path((out / "state/socket").read_text())


def test_other_commands_reach_the_state_during_a_crawl_and_after_it(tmp_path, site):
    folder = tmp_path / ("a 'very' long name, 100% odd é #? " * 5)
    out, may_answer = folder / "out", threading.Event()
    web = site({"/first": lambda _: may_answer.wait(90) and Reply()})
    write_settings(folder, QUICK)
    environment = ENVIRONMENT | {"TMPDIR": str(folder)}
    with running([*HOSTWISE, "crawl", web.url("/first")], cwd=folder, env=environment) as crawl:
        eventually(web.hits, timeout=90)
        hostwise("enqueue", web.url("/added"), "--out", out, "--allow-private", cwd=tmp_path)
        assert "another crawl is running" in hostwise("crawl", web.url(), "--out", out, cwd=tmp_path, expect=2).stderr
        may_answer.set()
        assert crawl.wait(60) == 0
    assert set(read_results(out)) == {web.url("/first"), web.url("/added")}
    exported = hostwise("export", "--out", out, cwd=tmp_path).stdout
    assert {json.loads(line)["outcome"] for line in exported.splitlines()} == {"fetched"}
    assert not socket_of(out).exists()


def test_users_that_race_the_servers_start_and_end_lose_nothing(tmp_path):
    def come_and_go(user):
        pauses = random.Random(user)
        for visit in range(6):
            with open_state(tmp_path) as crawler:
                assert crawler.crawl().enqueue([f"http://example.test/{user}/{visit}"]).accepted == 1
            time.sleep(pauses.uniform(0, 0.4))

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(come_and_go, range(3)))
    with open_state(tmp_path) as crawler:
        assert crawler.crawl().status().waiting == 18
    eventually(lambda: not socket_of(tmp_path).exists())


@pytest.mark.parametrize("name", ['quote " and \\ slash', "new\nline", "--port 1"])
def test_any_folder_name_can_hold_the_state(tmp_path, monkeypatch, name):
    (tmp_path / "t %41").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "t %41"))
    with open_state(tmp_path / name) as first, open_state(tmp_path / name) as second:
        first.crawl().enqueue(["http://example.test/"])
        assert second.crawl().status().waiting == 1


def test_a_copy_of_the_folder_gets_a_server_of_its_own(tmp_path):
    with open_state(tmp_path / "original") as original:
        shutil.copytree(tmp_path / "original", tmp_path / "copy")
        with open_state(tmp_path / "copy") as copy:
            copy.crawl().enqueue(["http://example.test/"])
        assert original.crawl().status().waiting == 0


def test_a_missing_server_names_the_command_that_installs_it(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(sys, "executable", str(tmp_path / "python"))
    with pytest.raises(HostwiseError, match=r"no redis-server .* run `.*install .*redis.*`"):
        open_state(tmp_path)


def test_a_damaged_state_gives_one_line(tmp_path):
    with open_state(tmp_path) as crawler:
        crawler.crawl()
    next((tmp_path / "state").rglob("*.incr.aof")).write_bytes(b"*damaged\r\n" * 10)
    with pytest.raises(HostwiseError, match=r"did not start: .*redis\.log\)$"):
        open_state(tmp_path)


@pytest.mark.parametrize("lost", [0, 9])
def test_an_append_only_file_that_ends_in_zeros_is_repaired_and_a_copy_is_kept(tmp_path, caplog, lost):
    with open_state(tmp_path) as crawler:
        crawler.crawl().enqueue(["http://example.test/"])
        crawler._deployment.state.database.redis.set("last", "a write that the power cut may tear")
    file = next((tmp_path / "state").rglob("*.incr.aof"))
    damaged = file.read_bytes()[: -lost or None] + bytes(3_000_000)
    file.write_bytes(damaged)
    with open_state(tmp_path) as crawler:
        assert crawler.crawl().status().waiting == 1
        assert crawler._deployment.state.database.redis.exists("last") == (not lost)
    [copy] = (tmp_path / "state").glob("*.damaged")
    assert copy.read_bytes() == damaged
    assert str(copy) in caplog.text


def test_a_server_that_cannot_write_ends_the_crawl_with_the_cause(tmp_path, site):
    """A limit on the size of its files stands in for a full disk. Redis treats every failed write alike."""
    (wrapper := tmp_path / "redis-server").write_text(f"#!/bin/sh\ntrap '' XFSZ\nexec {find_server()} \"$@\"\n")
    wrapper.chmod(0o755)
    write_settings(tmp_path, QUICK)
    is_full = threading.Event()
    web = site({"/5": lambda _: is_full.wait(90) and Reply()})
    command, environment = [*HOSTWISE, "crawl", *web.urls(30)], ENVIRONMENT | {"PATH": f"{tmp_path}:{os.defpath}"}
    with running(command, cwd=tmp_path, env=environment, stderr=subprocess.PIPE, text=True) as crawl:
        eventually(lambda: web.hits("/5"), timeout=90)
        [server] = [p for p in psutil.Process(crawl.pid).children(recursive=True) if p.name().endswith("-server")]
        server.rlimit(psutil.RLIMIT_FSIZE, (1, 1))
        is_full.set()
        said = crawl.communicate(timeout=60)[1]
    assert crawl.returncode == 1
    assert "cannot be written: File too large" in said.splitlines()[-1]
    hostwise("crawl", cwd=tmp_path)
    assert len(read_results(tmp_path / "out")) == 30
