"""What we rely on inside Flower, driven with made-up events."""

import asyncio
import time

import prometheus_client
import pytest
from celery import Celery

from hostwise import Request
from hostwise._console import flower_hooks
from hostwise._tickets.canvas import register_task, request_signature


@pytest.fixture
def hooked(monkeypatch):
    monkeypatch.setattr(flower_hooks, "MOST_TASKS", 20)
    monkeypatch.setattr(flower_hooks, "MOST_PENDING_EVENTS", 500)

    async def build():
        app = Celery(broker="memory://user:swordfish@/", set_as_current=False)
        return flower_hooks.ExtendedFlower(app, [], lambda request: None, lambda text: text.replace("hunter22", "***"))

    with asyncio.Runner() as runner:
        flower = runner.run(build())
        flower.settle = lambda: runner.run(asyncio.sleep(0))
        yield flower


def tell(flower, kind, worker, age=0, **fields):
    at = time.time() - age
    flower.events.on_event(
        {"type": kind, "hostname": worker, "timestamp": at, "local_received": at, "clock": 1, **fields}
    )


def test_workers_that_left_long_ago_leave_nothing_behind(hooked):
    for name, age in {**{f"gone{n}": 3600 for n in range(50)}, "alive": 0, "just-silent": 60}.items():
        tell(hooked, "worker-heartbeat", name, age, active=1, freq=2.0)
        tell(hooked, "task-received", name, age, uuid=name, name="hostwise.fetch")
        hooked.inspector._on_update(name, "registered", ["hostwise.fetch"])
    hooked.settle()
    assert b'worker="gone7"' in prometheus_client.generate_latest()

    hooked.forget_departed_workers()
    state = hooked.events.state
    for table in (state.workers, state.counter, state.tasks_by_worker, hooked.workers):
        assert set(table) == {"alive", "just-silent"}
    assert b'worker="gone' not in prometheus_client.generate_latest()


def test_tasks_and_pending_events_are_bounded(hooked):
    for _ in range(2):
        for number in range(600):
            tell(hooked, "task-received", "busy", uuid=str(number), name="hostwise.fetch")
        hooked.settle()
    assert (hooked.events.state.event_count, len(hooked.events.state.tasks)) == (1000, 20)


def test_secrets_are_dropped_before_flower_stores_them(hooked):
    tell(hooked, "task-failed", "w", uuid="1", exception="Error('hunter22')", traceback="line hunter22")
    hooked.inspector._on_update(
        "w", "conf", {"broker_url": "redis+socket:///s?password=abc", "more": [{"k": "hunter22"}]}
    )
    hooked.settle()
    task = hooked.events.state.tasks["1"]
    assert (task.exception, task.traceback) == ("Error('***')", "line ***")
    assert hooked.workers["w"]["conf"] == {"broker_url": "redis+socket:///s?password=***", "more": [{"k": "***"}]}
    assert "swordfish" not in hooked.broker_uri


def test_a_waiting_canvas_step_does_not_show_its_requests_headers(hooked):
    register_task(hooked.capp, connect=None)
    step = request_signature(hooked.capp, "crawl", Request("https://shop.test/", headers={"X-Key": "swordfish"}), None)
    waiting = {"name": step.task, "args": list(step.args), "kwargs": step.kwargs}
    assert "swordfish" in str(waiting)
    hooked.inspector._on_update("w", "reserved", [waiting, users := {"name": "shop.add", "args": [1, 2]}])
    hooked.inspector._on_update("w", "scheduled", [{"eta": None, "request": waiting}])
    assert "swordfish" not in str(hooked.workers["w"])
    assert hooked.workers["w"]["reserved"][1] == users


def test_a_scaled_pool_is_shown_with_its_present_size(hooked):
    hooked.inspector._on_update("w", "stats", {"pool": {"max-concurrency": 1}, "autoscaler": {"current": 3}})
    assert hooked.workers["w"]["stats"]["pool"] == {"max-concurrency": 3}
