"""The benchmarks' handlers."""

import time


def item_from(css):
    """What both crawlers do with a page in the workload `handler`."""
    return {"title": css("title")[0].text(), "headings": [heading.text() for heading in css("h1")]}


def titles(page):
    yield item_from(page.css)


def clock(page):
    yield {"milliseconds": (time.time() - page.meta["enqueued_at"]) * 1000}
