"""What a caller is told about the URLs that they handed over."""

from dataclasses import dataclass, field
from typing import NamedTuple

from hostwise._model.records import Outcome


class Rejection(NamedTuple):
    url: str
    reason: str


@dataclass(slots=True, kw_only=True)
class Receipt:
    """`error_urls` are those of the rejected URLs that are known to be dead."""

    accepted: int = 0
    duplicates: int = 0
    rejected: list[Rejection] = field(default_factory=list)
    error_urls: list[str] = field(default_factory=list)

    def _reject(self, url: str, outcome: Outcome, reason: str | None) -> None:
        self.rejected.append(Rejection(url, reason or outcome))
        if outcome == "dead":
            self.error_urls.append(url)
