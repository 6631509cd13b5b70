"""POSTs that are in flight through every fault. Each must take effect once at most, and say so if it is unsure."""

import itertools
from collections import Counter

from hostwise import Request
from tests.support.web import Reply

_HOSTS, _PER_WAVE = 9, 8


class Payments:
    def __init__(self, crawl, start_site):
        self._crawl, self._numbers = crawl, itertools.count()
        self._sites = [start_site({"*": _answer}) for _ in range(_HOSTS)]

    def feed(self):
        urls = [site.url(f"/{next(self._numbers)}") for _ in range(_PER_WAVE) for site in self._sites]
        self._crawl.enqueue(Request(url, method="POST") for url in urls)

    def judge(self, patience):
        """Return the violations, and the figures."""
        self._crawl.wait(patience)
        arrived = Counter(site.url(hit.path) for site in self._sites for hit in site.hits())
        results = list(self._crawl.results())
        lost_in_a_fault = sum(result.outcome == "gave_up" for result in results)
        figures = {"sent": arrived.total(), "cut off by a fault": lost_in_a_fault}
        return wrong_payments(arrived, results, next(self._numbers)), figures


def wrong_payments(arrived, results, expected):
    def is_true(result):
        return arrived[result.url] if result.outcome == "fetched" else "may have arrived" in result.reason

    return [
        *(f"the payment {url} arrived {count} times" for url, count in arrived.items() if count > 1),
        *(f"the payment {one.url} ended {one.outcome}: {one.reason}" for one in results if not is_true(one)),
        *([] if len(results) == expected else [f"{len(results)} of {expected} payments have a result"]),
    ]


def _answer(hit):
    """Slow, so that a fault finds it in flight."""
    return Reply(502 if hit.path.endswith("7") else 200, delay=0.4)
