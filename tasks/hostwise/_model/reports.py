"""The values that the Python interface returns. The CLI's `--json` and the HTTP API print the same fields."""

import json
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, Literal

from hostwise._model.receipt import Receipt
from hostwise._model.records import Entry, Outcome, StageFailure, Verdict


def moment(epoch: float) -> datetime:
    return datetime.fromtimestamp(epoch, UTC)


@dataclass(frozen=True, slots=True)
class WarcRecord:
    """`file` is relative to the output folder, or to the S3 prefix."""

    file: str
    offset: int
    length: int


@dataclass(slots=True)
class Result:
    url: str
    outcome: Outcome
    status: int | None
    reason: str | None
    attempts: int
    depth: int
    parent: str | None
    fetched_at: datetime | None
    content_type: str | None
    meta: dict[str, Any]
    warc: WarcRecord | None
    redirect_to: str | None
    digest: str | None
    etag: str | None
    last_modified: str | None
    links: tuple[str, ...]


def to_result(entry: Entry, verdict: Verdict) -> Result:
    reason = verdict.reason
    if verdict.attempts is None and entry.last_failure:
        reason = f"{reason} (the last attempt failed: {entry.last_failure})"
    return Result(
        entry.url,
        verdict.outcome,
        verdict.status,
        reason,
        entry.attempts if verdict.attempts is None else verdict.attempts,
        entry.depth,
        entry.parent,
        moment(verdict.at) if verdict.at else None,
        verdict.content_type,
        json.loads(entry.meta) if entry.meta else {},
        WarcRecord(*verdict.warc) if verdict.warc else None,
        verdict.redirect_to,
        verdict.digest,
        verdict.etag,
        verdict.last_modified,
        verdict.links,
    )


@dataclass(frozen=True, slots=True)
class Failure:
    stage: str
    url: str
    error: str
    at: datetime


def to_failure(stored: StageFailure) -> Failure:
    return Failure(stored.stage, stored.url, stored.error, moment(stored.at))


@dataclass(frozen=True, slots=True, kw_only=True)
class Status:
    name: str
    state: Literal["running", "paused", "halted", "finished"]
    waiting: int  # URLs with no outcome yet
    done: int
    handling: int  # runs of handlers still to come
    outcomes: dict[Outcome, int]
    halts: list[Failure]
    failures: int


@dataclass(frozen=True, slots=True)
class Host:
    host: str
    backlog: int
    is_active: bool
    pace: float  # seconds between the starts of requests
    pace_source: str
    paused_until: datetime | None
    pause_reason: str | None
    level: int


@dataclass(frozen=True, slots=True)
class Incident:
    host: str
    start: datetime
    end: datetime
    level: int
    cause: str
    folded: int


@dataclass(frozen=True, slots=True)
class MarkedUrl:
    """A dead URL, or one in quarantine."""

    url: str
    reason: str
    since: datetime
    status: int | None = None
    until: datetime | None = None


@dataclass(frozen=True, slots=True)
class Explanation:
    url: str
    state: Outcome | Literal["waiting", "unknown"]
    until: datetime | None = None
    lines: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        return "\n".join(self.lines)


def receipt_fields(receipt: Receipt) -> dict[str, object]:
    rejected = [rejection._asdict() for rejection in receipt.rejected]
    counts = {"accepted": receipt.accepted, "duplicates": receipt.duplicates}
    return {**counts, "rejected": rejected, "error_urls": receipt.error_urls}
