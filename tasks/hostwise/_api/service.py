"""A deployment's crawls, hosts and marks."""

from collections.abc import Mapping
from itertools import compress
from typing import TYPE_CHECKING, Any, Self

from hostwise._api.arguments import (
    DurationLike,
    Named,
    Outcomes,
    checked_options,
    optional_seconds,
    outcomes_of,
    request_of,
)
from hostwise._api.crawl import Crawl
from hostwise._api.hosts import HostService
from hostwise._api.marks import MarkService
from hostwise._api.retrying import RetrySelection
from hostwise._api.stages import check_handlers
from hostwise._api.workers_settings import WorkersSettings
from hostwise._core.state.crawls import Spec
from hostwise._core.state.deleting import Deletions
from hostwise._core.state.frontier import CrawlDeleted
from hostwise._errors import UsageError
from hostwise._worker.deployment import Deployment

if TYPE_CHECKING:
    from hostwise._tickets.callbacks import Signatures

DEFAULT_CRAWL = "default"
# Leaving a `with` block or pressing Ctrl-C should not wait for a slow page, which is safe in its queue anyway.
LOCAL_GRACE = 5.0
_NAMES_SHOWN = 20


class NoSuchCrawl(UsageError):
    pass


class Service:
    def __init__(self, deployment: Deployment, *, starts_workers: bool = False) -> None:
        self.deployment, self.state = deployment, deployment.state
        self.workers_settings = WorkersSettings(self.state.fleet, deployment.settings if starts_workers else None)
        self.hosts = HostService(self.state, self.workers_settings)
        self.marks = MarkService(deployment)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.deployment.close()

    def crawl(
        self,
        name: str,
        options: Mapping[str, Any],
        time_limit: DurationLike | None = None,
        on_finished: "Signatures" = None,
        on_change: "Signatures" = None,
        *,
        create: bool = True,
    ) -> Crawl:
        """Open or create a crawl. A time limit or `recheck` begins a new run."""
        limit = optional_seconds(time_limit, "time_limit")
        checked = checked_options(name, options)
        if on_finished is not None or on_change is not None:
            from hostwise._tickets.callbacks import to_callbacks

            to_callbacks(on_finished, "on_finished")  # a bad one must not leave a new crawl behind
            alerts = to_callbacks(on_change, "on_change")
        crawl = self.open(name, checked, renew=bool(checked.get("recheck")), create=create)
        if on_finished is not None:
            self.deployment.tickets.set_on_finished(crawl.id, on_finished)
        if on_change is not None:
            from hostwise._watch.alerts import set_callbacks

            set_callbacks(self.state, crawl.id, alerts)
        if (limit is not None or checked.get("recheck")) and crawl.runs.may_run():
            crawl.runs.begin()
            if limit is not None:
                crawl.runs.limit_time(limit)
        return crawl

    def open(self, name: str, checked: Mapping[str, Any], *, renew: bool, create: bool = True) -> Crawl:
        check_handlers(self.deployment, checked.get("handlers") or ())
        twin = " ".join(name.split())
        if name != twin and self.state.crawls.find(twin) and not self.state.crawls.find(name):
            raise UsageError(f"the name {name!r} differs from that of crawl {twin!r} only in its spaces")
        try:
            crawl = self.crawl_of(spec := self.state.crawls.open(name, checked, renew=renew, create=create))
        except CrawlDeleted:
            if half_deleted := Deletions(self.state).unfinished(name):
                return self.crawl_of(half_deleted)  # all that can be done with it is to delete it again
            raise NoSuchCrawl(f"no crawl is called {name!r}") from None
        crawl.runs.catch_up(spec)
        return crawl

    def changes_to(self, name: str, options: Mapping[str, Any]) -> dict[str, tuple[Any, Any]]:
        """The old and the new value of each option that these would change. A new crawl has no old ones."""
        checked, spec = checked_options(name, options), self.state.crawls.find(name)
        old = spec.crawl_options().model_dump(mode="json") if spec else checked
        return {option: (old[option], new) for option, new in checked.items() if old[option] != new}

    def crawls(self) -> list[Crawl]:
        return [self.crawl_of(spec) for spec in self.state.crawls.all()]

    def latest_first(self) -> list[Spec]:
        return sorted(self.state.crawls.all(), key=lambda spec: -spec.renewed_at)

    def crawl_of(self, spec: Spec) -> Crawl:
        return Crawl(self.deployment, self.hosts, spec)

    def crawls_with(self, named: Named) -> list[Crawl]:
        """Those in which a request waits or has a result, the latest started first."""
        specs = self.latest_first()
        found = self.state.frontier.crawls_with([spec.id for spec in specs], request_of(named))
        return [self.crawl_of(spec) for spec in compress(specs, found)]

    def retry_everywhere(self, named: Named, outcomes: Outcomes) -> list[Crawl]:
        """A mark belongs to no crawl, so its request is queued in each one where it ended that way."""
        wanted = outcomes_of(outcomes)
        ended = [crawl for crawl in self.crawls_with(named) if (r := crawl.result(named)) and r.outcome in wanted]
        return [crawl for crawl in ended if crawl.runs.requeue(RetrySelection.of(crawl, urls=[named]))]

    def existing(self, name: str | None) -> Crawl:
        """The named crawl; without a name, the default one or the only one."""
        wanted = name or DEFAULT_CRAWL
        if spec := self.state.crawls.find(wanted) or Deletions(self.state).unfinished(wanted):
            return self.crawl_of(spec)
        specs = self.state.crawls.all()
        if name is None and len(specs) == 1:
            return self.crawl_of(specs[0])
        problem = (
            f"no crawl is called {name!r:.140}" if name else "say which crawl, with --name" if specs else "no crawl yet"
        )
        names = ", ".join(spec.name for spec in specs[:_NAMES_SHOWN]) + (", ..." if len(specs) > _NAMES_SHOWN else "")
        raise NoSuchCrawl(f"{problem}; there are: {names}" if specs else problem)
