"""The values that the Python interface returns. The CLI's `--json` and the HTTP API print the same fields."""

import json
import re
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, Literal

from hostwise._model.preferences import usage_of
from hostwise._model.receipt import Receipt
from hostwise._model.records import Entry, Keyed, Mark, Outcome, Ref, StageFailure, Verdict, preferences_of
from hostwise._web.urls import host_of

Limit = Literal[
    "block",
    "suspension",
    "robots",
    "dns",
    "crawl",
    "workers",
    "group",
    "not_before",
    "latency",
    "delay",
    "crawl_delay",
    "learned_pace",
]

_PUBLIC_ID = re.compile(r"([^/\s]+):([0-9a-f]{24})")
_USUAL_STATUS = {"fetched": 200, "not_modified": 304, "redirected": 302, "http_error": 400, "denied": 403, "dead": 404}


def moment(epoch: float) -> datetime:
    return datetime.fromtimestamp(epoch, UTC)


def clock_time(when: datetime) -> str:
    return f"{when:%Y-%m-%d %H:%M:%S} UTC"


def public_id(request: Keyed) -> str:
    """The host says which partition to look in. No URL reads like this, since no port is that long."""
    return f"{host_of(request.url)}:{request.id.hex()}"


def from_public_id(text: str) -> Ref | None:
    """The reference's URL has the request's host, and nothing else of its URL."""
    found = _PUBLIC_ID.fullmatch(text)
    return Ref(f"http://{found[1]}/", bytes.fromhex(found[2])) if found else None


@dataclass(frozen=True, slots=True)
class WarcRecord:
    """`file` is relative to the output folder, or to the S3 prefix."""

    file: str
    offset: int
    length: int


@dataclass(slots=True)
class Result:
    """How a request ended. It holds none of the request's headers, and not its body.

    To test your code, build one: `Result(url)` is a page that was just fetched, and `Result(url, "dead")` a 404.

    Attributes:
        url: The URL that was requested, normalised.
        outcome: `fetched`, `not_modified`, `redirected`, `http_error`, `dead`, `denied`, `disallowed`, `quarantined`,
            `refused`, `gave_up` or `expired`.
        status: The last answer's HTTP status.
        reason: Why there is no page, or a remark about the page.
        attempts: How often it was tried.
        depth: Links between a seed and this URL.
        parent: The page that led here.
        fetched_at: When it was last tried.
        content_type: The answer's Content-Type.
        meta: What it was enqueued with.
        warc: Where the answer is stored: `file`, `offset` and `length`.
        redirect_to: Where it redirects.
        digest: The body's digest, as in the WARC record.
        etag: The answer's ETag.
        last_modified: The answer's Last-Modified.
        links: The page's links, if the crawl keeps them.
        method: The request's method.
        label: The request's label.
        key: The request's own key.
        id: Names the request, as a plain GET's URL does: in `result`, `body`, `why`, `retry` and the marks.
        usage: What its site said about its use, such as `{"search": True, "ai-train": False}`. A purpose that the site
            did not speak of is left out.
    """

    url: str
    outcome: Outcome = "fetched"
    status: int | None = None
    reason: str | None = None
    attempts: int = 1
    depth: int = 0
    parent: str | None = None
    fetched_at: datetime | None = None
    content_type: str | None = None
    meta: dict[str, Any] = field(default_factory=dict)
    warc: WarcRecord | None = None
    redirect_to: str | None = None
    digest: str | None = None
    etag: str | None = None
    last_modified: str | None = None
    links: tuple[str, ...] = ()
    method: str = "GET"
    label: str | None = None
    key: str | None = None
    id: str = ""
    usage: dict[str, bool] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not self.id and "://" in self.url:  # built by hand
            self.id = public_id(Entry(self.url, method=self.method, key=self.key))
            self.status = self.status or _USUAL_STATUS.get(self.outcome)
            if self.status and not self.fetched_at:
                self.fetched_at = datetime.now(UTC)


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
        entry.method,
        entry.label,
        entry.key,
        public_id(entry) if "://" in entry.url else "",  # a ticket's malformed URL has a result too
        usage_of(said) if (said := preferences_of(entry, verdict)) else {},
    )


@dataclass(frozen=True, slots=True)
class Failure:
    """A request that a stage failed on. `id` is its result's, and `traceback` shows where a handler raised."""

    stage: str
    url: str
    error: str
    at: datetime
    id: str = ""
    traceback: str | None = None


def to_failure(stored: StageFailure) -> Failure:
    return Failure(stored.stage, stored.url, stored.error, moment(stored.at), public_id(stored), stored.traceback)


@dataclass(frozen=True, slots=True, kw_only=True)
class Status:
    """How far a crawl has come.

    Attributes:
        name: The crawl's name.
        state: `finished` when nothing is left to do; or else `halted`, `paused` or `running`, in that order.
        waiting: URLs with no outcome yet.
        done: URLs with an outcome.
        handling: Runs of handlers still to come.
        outcomes: How many URLs ended in each way.
        halts: For each halted stage, the failure that halted it.
        failures: How many records stages failed on and carried on past.
        rate: URLs that got their outcome each second, lately. None unless it runs and has done so for a moment.
        time_left: The seconds that the waiting URLs would take at that rate, and at least until their hosts' pauses
            end. None while no URL gets an outcome. Links not yet found are not counted.
        watched: URLs that are visited again and again. Between their visits, the crawl is `finished`.
        is_paused: Whether it is paused, which a halted or finished crawl can be too.
        is_cancelled: Whether it was cancelled, and not resumed since.
        trouble: The workers' own trouble that holds it up, such as a proxy's refusal.
        requests: The requests that were sent for it, retries, robots.txt and logins included.
        bytes_fetched: The bodies of their answers, as they came over the wire.
        bytes_stored: The size of its files now: WARC files, results, items and rendered pages.
    """

    name: str
    state: Literal["running", "paused", "halted", "finished"]
    waiting: int
    done: int
    handling: int
    outcomes: dict[Outcome, int]
    halts: list[Failure]
    failures: int
    rate: float | None = None
    time_left: float | None = None
    watched: int = 0
    is_paused: bool = False
    is_cancelled: bool = False
    trouble: list[str] = field(default_factory=list)
    requests: int = 0
    bytes_fetched: int = 0
    bytes_stored: int = 0


@dataclass(frozen=True, slots=True)
class Pause:
    """A host's block, or its suspension over robots.txt or DNS."""

    kind: Literal["block", "suspension"]
    until: datetime
    reason: str


@dataclass(frozen=True, slots=True)
class Host:
    """What the fleet does with a host, under the workers' settings.

    Attributes:
        host: Its name.
        backlog: Its waiting URLs, in all crawls.
        is_active: Whether a worker is on it now.
        pace: The fewest seconds between the starts of requests.
        pace_source: Where that figure comes from.
        paused_until: When the last of its `pauses` ends.
        pause_reason: The cause of that.
        level: How far its blocks have grown.
        connections: The most requests at once.
        rate: The requests a second that it has been getting.
        latency: The seconds that its last answers took.
        limited_by: What keeps it from going faster: `block`, `suspension`, `crawl` (all its crawls are paused or
            halted), `workers` (too few), `group`, `not_before` (its URLs wait for a retry or a set time), `latency`,
            `delay`, `crawl_delay` or `learned_pace`. For a host with no work: `robots` (its robots.txt allows nothing,
            or could not be read), `dns` (its name does not resolve) or None.
        pauses: Its block, and its suspension over robots.txt or DNS. Each has a `kind`, an `until` and a `reason`.
    """

    host: str
    backlog: int
    is_active: bool
    pace: float
    pace_source: str
    paused_until: datetime | None
    pause_reason: str | None
    level: int
    connections: int = 1
    rate: float = 0.0
    latency: float | None = None
    limited_by: Limit | None = None
    pauses: tuple[Pause, ...] = ()


@dataclass(frozen=True, slots=True)
class Incident:
    """One block of a host. `folded` counts the failures that came during it."""

    host: str
    start: datetime
    end: datetime
    level: int
    cause: str
    folded: int


@dataclass(frozen=True, slots=True)
class MarkedUrl:
    """A dead request, or one in quarantine."""

    url: str
    reason: str
    since: datetime
    status: int | None = None
    until: datetime | None = None
    method: str = "GET"
    id: str = ""


def to_marked_url(mark: Mark, until: float | None = None) -> MarkedUrl:
    ends = moment(until) if until else None
    return MarkedUrl(
        mark.url, mark.reason, moment(mark.dead_since or mark.at), mark.status, ends, mark.method, public_id(mark)
    )


@dataclass(frozen=True, slots=True)
class Explanation:
    """What happened to a request, or what it waits for and `until` when. `lines` say it in plain words."""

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
