"""The benchmarks' handlers."""

import time


def titles(page):
    yield page.extract({"title": "title::text"})


def clock(page):
    yield {"milliseconds": (time.time() - page.meta["enqueued_at"]) * 1000}
