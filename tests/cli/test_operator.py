"""Every operator's command, as text and as JSON."""

import json
import shlex
import sys
from itertools import chain

import pytest
import typer.main

from hostwise._cli.help import JOBS
from hostwise._cli.main import cli, run
from tests.support.fleet import finish, fleet_of, hostwise
from tests.support.web import Reply, gaps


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
    assert parsed("compact", *named) == {"moved": 3}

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


def test_a_post_is_named_by_its_fields_or_its_id(fleet, site, text, parsed):
    web, named = site({"/": lambda hit: Reply(410 if hit.body == b"gone" else 200, hit.body)}), ("--name", "posts")
    here, gone = (json.dumps({"url": web.url(), "method": "POST", "data": data}) for data in ("here", "gone"))
    assert parsed("enqueue", here, gone, *named)["accepted"] == 2
    fleet.crawler.crawl("posts").wait(60)
    assert text("cat", here, *named) == "here"
    [mark] = parsed("dead", "list", "--host", web.host)
    assert f"POST {web.url()} ({mark['id']})" in text("dead", "list")
    assert f"POST {web.url()} is dead" in text("why", mark["id"], *named)
    assert parsed("dead", "forget", mark["id"]) == {"forgotten": 1}
    assert "must be a JSON object" in text("why", "{url}", *named, expect=2)


def test_set_host_sets_lists_and_clears_and_a_workers_setting_is_not_taken_in_silence(text, parsed):
    assert text("set-host", "https://Slow.test/", "--delay", "10min") == "slow.test: a delay of 10m.\n"
    assert parsed("set-host") == [{"pattern": "slow.test", "delay": 600, "connections": None}]
    assert text("set-host", "slow.test", "--clear") == "slow.test: nothing is set.\n"
    assert "say which host" in text("set-host", "--delay", "1s", expect=2)
    assert text("hosts", "--set", "politeness.delay=9s").count("only workers use") == 1


def test_help_lists_every_command_under_a_job_and_each_has_an_example_that_parses():
    root = typer.main.get_command(cli)
    assert sorted(chain(*JOBS.values())) == sorted(root.commands)
    for name, command in root.commands.items():
        for words, leaf in [([name, n], c) for n, c in getattr(command, "commands", {}).items()] or [([name], command)]:
            shown = leaf.get_help(leaf.make_context(name, [], resilient_parsing=True))
            assert "list[" not in shown
            examples = [shlex.split(line)[1:] for line in shown.splitlines() if line.startswith("  hostwise ")]
            assert examples
            for example in examples:
                assert example[: len(words)] == words
                leaf.make_context(name, example[len(words) :])


def test_delay_and_user_agent_have_flags(site, tmp_path):
    web, agent = site(), 'FooBot/1.0 (+https://foo.test/?a="b")'
    hostwise("crawl", *web.urls(2), "--allow-private", "--delay", "1.3s", "--user-agent", agent, cwd=tmp_path)
    assert {hit.headers["User-Agent"] for hit in web.log} == {agent}
    assert min(gaps(web.hits())) > 1.15
