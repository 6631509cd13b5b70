"""What a release stored must open in every later one. format-1/ is an output folder as format version 1 left it.

Never write that folder again: a new format gets a folder of its own beside it.
"""

import base64
import json
import shutil
from pathlib import Path

import pytest

from hostwise import Crawler

STORED = Path(__file__).parent / "format-1"


def load_keys(redis, folder):
    """The keys are kept as commands, which any server version takes, and without their expiry times."""
    for line in (folder / "keys.jsonl").read_text().splitlines():
        redis.client.execute_command(*map(base64.b64decode, json.loads(line)))


@pytest.fixture
def opened(redis, tmp_path):
    shutil.copytree(STORED, tmp_path / "out")
    load_keys(redis, STORED)
    with Crawler(redis=redis.url, out=tmp_path / "out") as crawler:
        yield crawler


def test_results_and_bodies_open_whole_from_redis_and_from_files(opened, tmp_path):
    crawl = opened.crawl("kept")
    expected = [json.loads(line) for line in (STORED / "results.jsonl").read_text().splitlines()]
    crawl.export(tmp_path / "now.jsonl")
    now = {row["url"]: row for row in map(json.loads, (tmp_path / "now.jsonl").read_text().splitlines())}
    assert len(now) == len(expected) > 0
    assert all(row.items() <= now[row["url"]].items() for row in expected)
    assert {crawl.body(row["url"]) for row in expected if row["url"].endswith("/page")} == {b"stored"}


def test_waiting_urls_marks_and_incidents_open_whole(opened):
    crawl = opened.crawl("kept")
    (incident,) = opened.incidents()
    assert incident.cause == "HTTP 429 with Retry-After"
    assert [mark.status for mark in opened.dead()] == [404]
    assert [host.backlog for host in opened.hosts(incident.host)] == [crawl.status().waiting] == [2]
    crawl.cancel()
    assert {result.attempts: result.meta for result in crawl.results(outcome="expired")} == {
        0: {"id": 1},
        1: {"id": 1},
    }
