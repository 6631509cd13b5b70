"""Counts a worker's responses for the metrics. They reach Redis every few seconds, not with every page."""

from bisect import bisect_left
from collections import Counter

from hostwise._state.fleet import LATENCY_BUCKETS, Fleet


class Traffic:
    def __init__(self, fleet: Fleet) -> None:
        self._fleet = fleet
        self._sizes: list[int] = []
        self._latencies: list[float] = []

    def note(self, size: int, latency: float) -> None:
        self._sizes.append(size)
        self._latencies.append(latency)

    def publish(self) -> None:
        sizes, latencies, self._sizes, self._latencies = self._sizes, self._latencies, [], []
        if sizes:
            buckets = Counter(bisect_left(LATENCY_BUCKETS, latency) for latency in latencies)
            totals = {"responses": len(sizes), "bytes": sum(sizes), "latency_us": int(sum(latencies) * 1e6)}
            self._fleet.count(totals | {f"latency:{bucket}": count for bucket, count in buckets.items()})
