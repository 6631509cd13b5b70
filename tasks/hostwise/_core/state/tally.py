"""Counts a turn's requests and bytes for each crawl, until its next commit adds them to the crawl's counters."""

from collections import Counter


class Tally:
    def __init__(self) -> None:
        self._amounts = Counter[tuple[str, str]]()

    def add_request(self, crawl_id: str) -> None:
        self._amounts[crawl_id, "requests"] += 1

    def add_fetched(self, crawl_id: str, size: int) -> None:
        self._amounts[crawl_id, "fetched"] += size

    def add_stored(self, crawl_id: str, store: str, size: int) -> None:
        self._amounts[crawl_id, f"stored:{store}"] += size

    def take(self) -> str:
        """Return the counts as commit.lua reads them, and start again from zero."""
        amounts, self._amounts = self._amounts, Counter()
        return "".join(f"{crawl_id} {counter} {amount} " for (crawl_id, counter), amount in amounts.items())
