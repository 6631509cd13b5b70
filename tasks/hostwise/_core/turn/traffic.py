"""Counts a worker's responses for metrics and reports. They reach Redis every few seconds."""

from bisect import bisect_left
from collections import Counter

from hostwise._core.state.fleet import LATENCY_BUCKETS, Fleet
from hostwise._core.state.meters import Meters, Reading


class Traffic:
    def __init__(self, fleet: Fleet, meters: Meters) -> None:
        self._fleet, self._meters = fleet, meters
        self._pages: dict[str, list[float]] = {}
        self._sizes: list[int] = []
        self._latencies: list[float] = []

    def note(self, size: int, latency: float) -> None:
        self._sizes.append(size)
        self._latencies.append(latency)

    def note_page(self, crawl_id: str, at: float) -> None:
        """A request got its outcome, at this time on Redis's clock."""
        self._pages.setdefault(crawl_id, []).append(at)

    def publish(self) -> None:
        pages, self._pages = self._pages, {}
        if pages:
            self._meters.add({crawl: Reading(len(times), min(times), max(times)) for crawl, times in pages.items()})
        sizes, latencies, self._sizes, self._latencies = self._sizes, self._latencies, [], []
        if sizes:
            buckets = Counter(bisect_left(LATENCY_BUCKETS, latency) for latency in latencies)
            totals = {"responses": len(sizes), "bytes": sum(sizes), "latency_us": int(sum(latencies) * 1e6)}
            self._fleet.count(totals | {f"latency:{bucket}": count for bucket, count in buckets.items()})
