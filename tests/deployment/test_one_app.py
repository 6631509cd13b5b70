"""`hostwise.install` in a user's Celery app, and the commands that take `-A`."""

import json
import signal
import subprocess
import sys

import pytest
import requests
from celery import Celery

import hostwise
from tests.deployment.running_proj import APP, running_proj
from tests.support.fleet import ENVIRONMENT, HOSTWISE
from tests.support.fleet import hostwise as run_hostwise
from tests.support.processes import eventually, free_port, is_listening, running
from tests.support.redis_server import redis_server

LEAVES_ALONE = """
import gc, logging, socket, sys
import celery
from celery import signals

def snapshot():
    receivers = {name: list(s.receivers) for name, s in vars(signals).items() if isinstance(s, signals.Signal)}
    logs = logging.root.level, list(logging.root.handlers)
    steps = {name: set(steps) for name, steps in app.steps.items()}
    return receivers, logs, steps, gc.get_threshold(), gc.get_freeze_count(), socket.socket, celery.current_app.main

app = celery.Celery("proj", broker=sys.argv[1])
before = snapshot()
import hostwise
hostwise.install(app, redis=sys.argv[1])
assert snapshot() == before
assert not app.configured and not app.finalized
assert dict(app.conf.changes) == dict(celery.Celery(broker=sys.argv[1]).conf.changes)
assert [name for name in app.tasks if not name.startswith("celery.")] == ["hostwise.request"]
"""


@pytest.fixture(scope="module")
def proj(tmp_path_factory):
    folder = tmp_path_factory.mktemp("proj")
    with (
        redis_server(folder / "state") as state,
        redis_server(folder / "broker") as broker,
        running_proj(folder, broker.url, state.url) as proj,
    ):
        proj.state, proj.broker = state, broker
        yield proj


def test_install_leaves_the_app_and_the_process_alone_and_does_not_connect(redis):
    connections = redis.client.info()["total_connections_received"]
    subprocess.run([sys.executable, "-c", LEAVES_ALONE, redis.url], env=ENVIRONMENT, check=True)
    assert redis.client.info()["total_connections_received"] == connections


def test_one_command_runs_both_on_the_apps_broker_with_the_settings_given_to_install(proj, site):
    web = site()
    proj.submit(web.url())
    assert web.hits()[0].headers["User-Agent"] == "ProjBot"
    assert not proj.state.client.keys("*kombu*")
    assert all(key.startswith(b"proj:") for key in proj.broker.client.scan_iter())
    findings = json.loads(run_hostwise("doctor", "-A", APP, "--json", expect=1, **proj.options).stdout)
    assert [finding["check"] for finding in findings if finding["level"] != "ok"] == ["persistence"]


def test_celery_inspect_sees_our_workers(proj):
    assert proj.queues_inspected() > {"proj", "notes", "hostwise.fetch.0", "hostwise.handler.pass_on.0"}


def test_one_flower_shows_their_tasks_and_our_pages(proj, site):
    port = free_port()

    def get(path):
        return requests.get(f"http://127.0.0.1:{port}{path}", headers={"Authorization": "Bearer a-token"})

    def tasks_seen():
        proj.submit(site().url())
        return {task["name"] for task in get("/api/tasks").json().values()}

    with running([*HOSTWISE, "flower", "-A", APP, "--port", port, "--set", "flower.token=a-token"], **proj.options):
        eventually(lambda: is_listening(port), timeout=90)
        eventually(lambda: tasks_seen() >= {f"{APP}.note", "hostwise.fetch"}, timeout=60)
        assert "default" in get("/crawls").text
        for headers in ({}, {"Authorization": "Bearer a-token"}):
            start = f"http://127.0.0.1:{port}/api/task/async-apply/{APP}.note"
            assert requests.post(start, json={}, headers=headers).status_code == 401


def test_sighup_and_sigterm_reach_their_worker_too(proj, site):
    proj.supervisor.send_signal(signal.SIGHUP)
    eventually(lambda: proj.log.read_text().count(" ready.") == 6, timeout=120)
    proj.submit(site().url())
    proj.supervisor.terminate()
    assert proj.supervisor.wait(60) == 0
    assert "Traceback" not in proj.log.read_text()
    eventually(lambda: not proj.broker.client.info("clients")["blocked_clients"])


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["-A", "no_such_app"], "app: cannot import no_such_app: ModuleNotFoundError"),
        (["-A", "os:sep"], "app: os:sep is not a Celery app"),
        (["--celery", "-c 1"], "needs -A"),
        (["-A", APP, "--set", "broker=redis://127.0.0.1:1"], "remove the setting `broker`"),
    ],
)
def test_a_wrong_app_is_one_line(proj, flags, message):
    [line] = run_hostwise("worker", *flags, expect=2, **proj.options).stderr.splitlines()
    assert message in line


def test_mistakes_in_the_call_are_named():
    app = Celery(broker="amqp://127.0.0.1:1", set_as_current=False)
    with pytest.raises(hostwise.UsageError, match="takes a Celery app"):
        hostwise.install("proj")
    with pytest.raises(hostwise.UsageError, match="did you mean politeness"):
        hostwise.install(app, politness={})
    crawler = hostwise.install(app)
    with pytest.raises(hostwise.UsageError, match="already"):
        hostwise.install(app)
    with pytest.raises(hostwise.UsageError, match=r"redis=URL"):
        crawler.crawls()
