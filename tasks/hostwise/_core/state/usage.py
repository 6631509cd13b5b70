"""What a turn has used for each crawl. It is counted in the turn's next commit."""

from collections import Counter


class Usage:
    def __init__(self) -> None:
        self._amounts = Counter[tuple[str, str]]()

    def add_request(self, crawl_id: str) -> None:
        self._amounts[crawl_id, "requests"] += 1

    def add_fetched(self, crawl_id: str, size: int) -> None:
        self._amounts[crawl_id, "fetched"] += size

    def add_stored(self, crawl_id: str, store: str, size: int) -> None:
        self._amounts[crawl_id, f"stored:{store}"] += size

    def take(self) -> str:
        """As commit.lua reads it."""
        amounts, self._amounts = self._amounts, Counter()
        return "".join(f"{crawl_id} {counter} {amount} " for (crawl_id, counter), amount in amounts.items())
