"""Handlers that make items, as a user would write them. They leave their tracks in the worker's folder."""

import os
import signal
import time
from dataclasses import dataclass
from pathlib import Path

from celery import Celery

from hostwise import Request
from tests.crawling.user_code import note

app = Celery("users")


@dataclass
class Product:
    name: str
    part: int
    meta: dict


class Shop:
    def __enter__(self):
        note("resource", event="open")

    def __exit__(self, *error):
        note("resource", event="close")

    def __call__(self, page):
        note("calls", url=page.url, label=page.label, method=page.method)
        while page.meta.get("gate") and not Path(page.meta["gate"]).exists():
            time.sleep(0.02)
        for link in page.css("a.product"):
            yield Request(link.attributes["href"], label="product", meta={"listed": link.text()})
        if page.css("form"):
            page.enqueue(Request("search", method="POST", data={"q": "all"}, label="found"))
        for part, heading in enumerate(page.css("h1")):
            name = heading.text().upper() if Path(f"mended-{page.crawl}").exists() else heading.text()
            yield Product(name, part, page.meta)
            _trouble_once(page)
        time.sleep(page.meta.get("sleep", 0))


def _trouble_once(page):
    trouble, track = page.url.rpartition("/")[2], Path(f"troubled-{page.crawl}-{page.url.rpartition('/')[2]}")
    if trouble in ("raises", "kills") and not track.exists():
        track.touch()
        if trouble == "raises":
            raise ValueError("after its first item")
        os.kill(os.getpid(), signal.SIGKILL)


@app.task(bind=True, max_retries=2)
def patient(task, page):
    note("retries", url=page.url, retries=task.request.retries, at=time.time())
    if page.url.endswith("/busy"):
        raise task.retry(countdown=0.3, exc=ConnectionError("still busy"))
