"""Every operator's command, as text and as JSON."""

import json
import sys

import pytest

from hostwise._cli.main import run
from tests.support.fleet import finish, fleet_of
from tests.support.web import Reply


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    with fleet_of(tmp_path_factory.mktemp("fleet")) as fleet:
        yield fleet


@pytest.fixture
def text(fleet, capsys, monkeypatch):
    """In this process: thirty commands would otherwise spend most of their time importing."""

    def command(*arguments, expect=0):
        monkeypatch.setattr(sys, "argv", ["hostwise", *arguments, "--config", str(fleet.config)])
        try:
            status = run()
        except SystemExit as exit:
            status = exit.code
        printed = capsys.readouterr()
        assert status == expect, printed
        return printed.out + printed.err

    return command


@pytest.fixture
def parsed(text):
    return lambda *arguments: json.loads(text(*arguments, "--json"))


def test_hosts_incidents_block_and_unblock(text, parsed):
    assert parsed("block", "https://Shop.test:8443/x", "--for", "2h", "--reason", "\x1b[2Jasked")["host"] == "shop.test"
    assert [host["host"] for host in parsed("hosts", "--paused")] == ["shop.test"]
    assert parsed("incidents", "shop.test")[0]["cause"] == "\x1b[2Jasked"
    for listing in ("hosts", "incidents", "status"):
        assert "\\x1b[2Jasked" in text(listing)
    assert parsed("unblock", "shop.test")["paused_until"] is None
    assert parsed("hosts", "--paused") == []


def test_dead_quarantine_retry_failures_and_why(fleet, site, text, parsed):
    web, crawl = site({"/0": [Reply(404), Reply()], "/1": [Reply(500)] * 4 + [Reply()]}), fleet.crawl()
    named = ("--name", crawl.name)
    crawl.enqueue(web.urls(3))
    finish(crawl)
    assert [mark["url"] for mark in parsed("dead", "list")] == [web.url("/0")]
    assert "HTTP 404" in text("dead", "list")
    assert parsed("why", web.url("/0"), *named)["state"] == "dead"
    assert "was fetched" in text("why", web.url("/2"), *named)
    assert [failure["url"] for failure in parsed("failures", *named)] == [web.url("/1")]
    assert json.loads(text("export", "--outcome", "dead", *named))["url"] == web.url("/0")

    assert parsed("dead", "forget", "--host", web.host) == {"forgotten": 1}
    assert parsed("retry", "--outcome", "dead", *named) == {"queued": 1}
    assert parsed("replay", *named) == {"replayed": 1}
    assert crawl.wait(60).outcomes == {"fetched": 3}
    assert parsed("compact", *named) == {"moved": 5}

    assert parsed("quarantine", "add", web.url("/2"), "--for", "1h") == {"added": 1}
    assert [mark["url"] for mark in parsed("quarantine", "list")] == [web.url("/2")]
    assert parsed("quarantine", "remove", web.url("/2")) == {"released": 1}
    assert text("quarantine", "list") == "None.\n"


def test_pause_resume_cancel_and_delete(fleet, site, text, parsed):
    web, named = site(), ("--name", "steered")
    fleet.crawler.block(web.host, "1h")
    assert parsed("enqueue", web.url(), *named)["accepted"] == 1
    assert parsed("pause", *named)["state"] == "paused"
    assert parsed("resume", *named)["state"] == "running"
    assert parsed("cancel", *named)["outcomes"] == {"expired": 1}
    assert "no body is stored" in text("cat", web.url(), *named, expect=1)
    assert parsed("delete", *named) == {"deleted": "steered"}
    assert "no crawl is called 'steered'" in text("pause", *named, expect=2)
    fleet.crawler.unblock(web.host)
