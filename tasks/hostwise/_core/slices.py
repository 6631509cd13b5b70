"""How a feature attaches to the core, which imports none of them. `hostwise/_slices.py` lists the features.

There are five seams: keys, admission, requests, results and chores. Results have a Lua half, in shared/hooks.lua.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from importlib import import_module
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Protocol

from hostwise._slices import SLICES

if TYPE_CHECKING:
    from datetime import datetime

    from hostwise._core.chores import Chore
    from hostwise._core.frontier.rules import CrawlRules
    from hostwise._core.membership import Membership
    from hostwise._core.state.keys import Key
    from hostwise._core.state.leases import Disposition, Queued
    from hostwise._core.state.state import State
    from hostwise._http.exchange import Exchange
    from hostwise._http.signing import Signer
    from hostwise._model.records import Entry, Outcome, Verdict
    from hostwise._settings.crawl_options import CrawlOptions
    from hostwise._settings.model import Settings
    from hostwise._web.robots import Robots
    from hostwise._web.site_file import Parsed, SiteFile


class FetchWorker(NamedTuple):
    app: Any  # our Celery app
    callers_app: Any  # the user's, if there is one, or else ours
    producer: Callable[..., Any]  # opens a producer of `callers_app`
    membership: Membership


class PendingJob(NamedTuple):
    """A stage's run on a page, which waits or is under way."""

    id: bytes
    stage: str
    due: float | None  # None: it is under way
    failures: int
    is_held: bool  # by a pause or a halt


class Rendered(NamedTuple):
    """Reads what a browser made of a page."""

    html: Callable[[], bytes]  # UTF-8
    screenshot: Callable[[], bytes | None]
    digest: str | None = None
    fetched_at: float | None = None  # of the visit that it was made for


class Sight(NamedTuple):
    """What the render stage made of a page at one visit."""

    at: float
    digest: str  # of the document, or of the body if it needed no browser
    rendered: Rendered | None
    fingerprint: bytes | None = None
    lacks_part: bool = False
    is_change: bool = False


class ReadSiteFile(Protocol):
    """Gives a file of the request's origin. It is fetched, shared and waited for as robots.txt is."""

    def __call__(self, file: SiteFile[Parsed]) -> Parsed: ...


class Slice:
    """A feature overrides what it needs. Every process makes one, so it imports its heavy parts late."""

    # Keys. Deleting a crawl, docs/keys.md and the tests' check for leaks follow from these.
    keys: ClassVar[Sequence[Key]] = ()
    folders: ClassVar[Sequence[str]] = ()  # folders of the output, each with a subfolder for each crawl

    def __init__(self, state: State, settings: Settings) -> None:
        self.state, self.settings = state, settings

    @classmethod
    def check(cls, settings: Settings) -> None:
        """Raise a UsageError for what would stop a worker."""

    # Admission

    def before_work(self, crawl_id: str) -> None:
        """Someone from outside is about to give the crawl work."""

    def before_admitting(self, crawl: CrawlRules, entries: Sequence[Entry]) -> None:
        """Called with the links and redirect targets that are about to be offered to the crawl."""

    def to_requeue(self, crawl_id: str, entries: list[Entry]) -> list[Entry]:
        """What is queued in the place of these finished requests."""
        return entries

    def on_duplicates(self, crawl: CrawlRules, duplicates: Sequence[Entry]) -> None:
        """Called with offered requests that the crawl has already."""

    def on_new_options(self, crawl: CrawlRules, old: CrawlOptions) -> None:
        """The crawl is being caught up with its options. Its results so far came about under `old`."""

    def refreshing(self, crawl: CrawlRules) -> AbstractContextManager[None]:
        """A context that is entered while a refresh of the whole crawl is being queued."""
        return nullcontext()

    # Requests

    def judge_request(self, crawl: CrawlRules, queued: Queued, robots: Robots, read: ReadSiteFile) -> Verdict | None:
        """Called for each request that robots.txt allows. Return a verdict to end it without sending it."""
        return None

    def signer(self) -> Signer | None:
        """What signs each request as it is written. The first slice that has one is asked."""
        return None

    # Results

    def on_response(self, crawl: CrawlRules, entry: Entry, exchange: Exchange, verdict: Verdict) -> None:
        """A turn has a final response of any status. If the verdict becomes `disallowed`, nothing of it is kept."""

    def on_page(self, crawl: CrawlRules, entry: Entry, exchange: Exchange, verdict: Verdict) -> None:
        """A turn is about to store a page. Its verdict may still be changed."""

    def stages_for(self, crawl: CrawlRules, entry: Entry, outcome: Outcome) -> Sequence[str]:
        """The stages that get a result after its commit. The first slice that names any decides."""
        return ()

    def before_commit(self, crawl: CrawlRules, change: Disposition) -> Disposition:
        """For a page, and for whatever becomes of a watched request. It may be called again after a crash."""
        return change

    def on_render(self, crawl: CrawlRules, entry: Entry, verdict: Verdict, now: Sight, last: Sight | None) -> Sight:
        """Return `now`, with what the feature has found."""
        return now

    def on_news(self, crawl_id: str) -> None:
        """A hook has posted news of the crawl. This is called at least once after that."""

    def after_commit(self, partition: int, stages: Sequence[str]) -> None:
        """A page now waits for these stages."""

    # Chores

    def chores(self, worker: FetchWorker) -> Iterable[Chore]:
        return ()

    def stage(self, name: str) -> Any:
        """What runs the pages of a stage, if it is this feature's."""

    def demand(self) -> Mapping[str, int]:
        """By stage, the slots that its work could use now."""
        return {}

    def gauges(self) -> Iterable[tuple[str, str, int]]:
        """For Prometheus: a name, its meaning and its value."""
        return ()

    def catch_up(self, crawl_id: str) -> bool:
        """Do now what must not depend on a worker being there. Return whether the crawl has got work."""
        return False

    def on_restart(self) -> None:
        """Every worker is known to have stopped."""

    def tidy(self, crawl: CrawlRules, expired_before: float | None) -> None:
        """Drop what is older than `expired_before`, if that is given, and the files that are no longer needed."""

    def erase(self, crawl_id: str) -> None:
        """For `delete(erase=True)`: remove what a plain deletion leaves behind."""

    def files(self, crawl_id: str) -> Iterable[tuple[str, int]]:
        """The names and sizes of the crawl's files that this feature needs."""
        return ()

    # What features know of a request. Reports ask, and so do other features.

    def pending_jobs(self, crawl_id: str, partition: int, ids: Sequence[bytes]) -> Iterable[PendingJob]:
        return ()

    def rendered(self, crawl: CrawlRules, entry: Entry, verdict: Verdict) -> Rendered | None:
        return None

    def rendered_then(self, crawl_id: str, id: bytes, at: datetime) -> Rendered | None:
        """A render that has been kept, although a later one has replaced it."""
        return None

    def explain(self, crawl_id: str, entry: Entry, verdict: Verdict) -> Iterable[str]:
        """Lines for `why`."""
        return ()


def registered() -> list[type[Slice]]:
    return [import_module(f"hostwise.{name}.slice").SLICE for name in SLICES]


def overriding(slices: Sequence[Slice], hook: str) -> list[Slice]:
    """The slices that override a hook. For hooks that run on every page, where an empty call would cost CPU."""
    return [feature for feature in slices if getattr(type(feature), hook) is not getattr(Slice, hook)]


def stages_for(state: State, crawl: CrawlRules, entry: Entry, outcome: Outcome) -> Sequence[str]:
    for feature in state.slices_with_stages:
        if stages := feature.stages_for(crawl, entry, outcome):
            return stages
    return ()


def signer(state: State) -> Signer | None:
    return next(filter(None, (feature.signer() for feature in state.slices)), None)


def pending_jobs(state: State, crawl_id: str, partition: int, ids: Sequence[bytes]) -> list[PendingJob]:
    return [job for feature in state.slices for job in feature.pending_jobs(crawl_id, partition, ids)]


def rendered(state: State, crawl: CrawlRules, entry: Entry, verdict: Verdict) -> Rendered | None:
    return next(filter(None, (feature.rendered(crawl, entry, verdict) for feature in state.slices)), None)
