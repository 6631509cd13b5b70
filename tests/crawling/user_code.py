"""Handlers and policies as a user would write them. They leave their tracks in the worker's folder."""

import json
import os
import signal
import time
from pathlib import Path

from celery import Celery
from tenacity import Retrying, retry_if_exception_type, stop_after_delay, wait_fixed

app = Celery("users")


def note(file, **fields):
    with open(file, "a") as log:
        log.write(json.dumps(fields | {"pid": os.getpid()}) + "\n")


def notes(folder, file):
    return [json.loads(line) for line in (folder / file).read_text().splitlines()] if (folder / file).exists() else []


def record(page, options):
    note("pages", url=page.url, text=page.text, type=page.headers["content-TYPE"], meta=page.meta, options=options)
    if page.url.endswith("/more"):
        page.enqueue(["enqueued"], meta={"by": "handler"})


@app.task(bind=True)
def as_task(task, page):
    note("tasks", url=page.url, task=task.name, status=page.status)
    if page.url.endswith("/task-fails"):
        raise KeyError("from the task")


def troubled(page):
    note("attempts", url=page.url, at=time.time())
    if page.url.endswith("/kills"):
        os.kill(os.getpid(), signal.SIGKILL)
    if page.url.endswith("/hangs"):
        time.sleep(600)
    if page.url.endswith("/raises") and not Path("fixed").exists():
        raise ValueError("cannot parse \x1b[31m this")


def held(page):
    while not Path("go").exists():
        sum(range(100_000))


def for_a_second(settings):
    return Retrying(
        retry=retry_if_exception_type(ValueError), wait=wait_fixed(settings.delay), stop=stop_after_delay(1)
    )
