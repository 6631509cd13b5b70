"""What a caller is told about the URLs that they handed over."""

from dataclasses import dataclass, field
from typing import NamedTuple

from hostwise._model.records import Outcome


class Rejection(NamedTuple):
    """A URL that was not queued, and why."""

    url: str
    reason: str


@dataclass(slots=True, kw_only=True)
class Receipt:
    """What became of the URLs and requests that were handed over.

    Attributes:
        accepted: How many were queued.
        duplicates: How many the crawl already had.
        rejected: A `(url, reason)` pair for each of the others.
        error_urls: Those of the rejected URLs that are known to be dead.
    """

    accepted: int = 0
    duplicates: int = 0
    rejected: list[Rejection] = field(default_factory=list)
    error_urls: list[str] = field(default_factory=list)


def reject(receipt: Receipt, url: str, outcome: Outcome, reason: str | None) -> None:
    receipt.rejected.append(Rejection(url, reason or outcome))
    if outcome == "dead":
        receipt.error_urls.append(url)
