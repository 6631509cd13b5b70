"""A deployment, as its users and operators see it."""

import os
import re
import warnings
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, Self

from hostwise._api.arguments import DurationLike, normal_urls, seconds_of
from hostwise._api.crawl import Crawl
from hostwise._api.hosts import describe_host
from hostwise._errors import UsageError
from hostwise._frontier.entries import to_entries
from hostwise._model.receipt import Receipt
from hostwise._model.records import Entry
from hostwise._model.reports import Host, Incident, MarkedUrl, moment
from hostwise._runtime.deployment import Deployment
from hostwise._runtime.workers import preflight, worker_programs
from hostwise._settings.crawl_options import CrawlOptions
from hostwise._settings.per_host import PerHost, normalize_host
from hostwise._settings.sources import load_settings, validate

if TYPE_CHECKING:
    from hostwise._doctor.checks import Finding

Path = str | os.PathLike[str]

DEFAULT_CRAWL = "default"
# Leaving a `with` block or pressing Ctrl-C should not wait for a slow page, which is safe in its queue anyway.
LOCAL_GRACE = 5.0


class Crawler:
    """Keyword arguments are settings, as in hostwise.toml: `Crawler(redis=url, politeness={"delay": "2s"})`."""

    def __init__(self, redis: str | None = None, *, config: Path | None = None, **settings: Any) -> None:
        """Connect to a fleet's Redis or, without one, to the embedded state that `out` names."""
        self._attach(Deployment(load_settings(config, settings | ({"redis": redis} if redis else {})), create=False))

    @classmethod
    def local(cls, out: Path = "out", *, processes: int = 1, config: Path | None = None, **settings: Any) -> Self:
        """Start an embedded server and workers. They stop with `close`, the `with` block, or this process."""
        if type(processes) is not int or processes < 0:
            raise UsageError(f"processes must be a whole number from 0 up, not {processes!r}")
        loaded = load_settings(config, {"redis": None, "broker": None, **settings, "out": out})
        for warning in preflight(loaded):
            warnings.warn(warning, stacklevel=2)
        crawler = cls._of(deployment := Deployment(loaded, create=True))
        try:
            programs = worker_programs(loaded, processes=processes, events=False)
            deployment.supervise(programs, logs_to_file=True, grace=LOCAL_GRACE)
        except BaseException:
            crawler.close()
            raise
        return crawler

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._deployment.close()

    def crawl(self, name: str = DEFAULT_CRAWL, *, time_limit: DurationLike | None = None, **options: Any) -> Crawl:
        """Open a crawl, creating it if need be. Options that are not given keep their stored values.

        Options: depth, scope, include, exclude, max_pages, max_pages_per_host, max_query_variants, content_types,
        requisites, sitemaps, check_links, keep_links, strip_tracking, strip_params, recheck.
        `time_limit` counts from now, and queues the URLs that an earlier limit expired.
        """
        limit = None if time_limit is None else seconds_of(time_limit, "time_limit")
        checked = checked_options(name, options)
        crawl = self._open(name, checked, renew=bool(checked.get("recheck")))
        if limit is not None or checked.get("recheck"):
            crawl._runs.begin()
        if limit is not None:
            crawl._runs.limit_time(limit)
        return crawl

    def crawls(self) -> list[Crawl]:
        return [Crawl(self._deployment, spec) for spec in self._state.crawls.all()]

    def hosts(self, search: str = "", *, paused: bool = False, offset: int = 0, limit: int = 100) -> list[Host]:
        """Hosts with work, a pause or a pace: paused ones first, then by backlog."""
        return self._host_page(search, paused, offset, limit)[0]

    def incidents(self, host: str | None = None, *, limit: int = 100) -> list[Incident]:
        """Newest first."""
        found = self._state.hosts.incidents(host and normalize_host(host), max(limit, 1))
        return [Incident(name, moment(b.started), moment(b.until), b.level, b.cause, b.folded) for name, b in found]

    def block(self, host: str, duration: DurationLike, *, reason: str = "blocked by an operator") -> Host:
        """Keep the whole fleet off a host. A longer block that is in force stays."""
        name, seconds = normalize_host(host), seconds_of(duration, "duration")
        self._state.gates.impose(name, seconds, cause=reason[:200], curve=self._per_host(name).curve)
        return self._rescheduled(name)

    def unblock(self, host: str) -> Host:
        """End a host's block, and forgive its level."""
        name = normalize_host(host)
        self._state.gates.lift(name, self._per_host(name).curve)
        return self._rescheduled(name)

    def dead(self, host: str | None = None) -> Iterator[MarkedUrl]:
        marks = self._state.marks.dead(host and normalize_host(host))
        return (MarkedUrl(mark.url, mark.reason, moment(mark.at), mark.status) for mark in marks)

    def forget_dead(self, urls: Iterable[str] = (), *, host: str | None = None) -> int:
        """Clear the marks of URLs, or of a whole host. Return how many there were."""
        of_host = self._state.marks.dead(normalize_host(host)) if host else []
        return self._state.marks.forget([*map(Entry, normal_urls(urls)), *of_host], "dead")

    def quarantined(self, host: str | None = None) -> Iterator[MarkedUrl]:
        marks = self._state.marks.quarantined(host and normalize_host(host))
        return (MarkedUrl(mark.url, mark.reason, moment(mark.at), until=moment(until)) for mark, until in marks)

    def quarantine(
        self, urls: Iterable[str], duration: DurationLike | None = None, *, reason: str = "added by an operator"
    ) -> int:
        """Keep URLs from being fetched, by default for `quarantine.ttl`. Return how many."""
        seconds = self._deployment.settings.quarantine.ttl if duration is None else seconds_of(duration, "duration")
        for url in (normalized := normal_urls(urls)):
            self._state.marks.quarantine(Entry(url), reason[:200], seconds)
        return len(normalized)

    def release(self, urls: Iterable[str]) -> int:
        """Take URLs out of quarantine, and forget their failures. Return how many were in it."""
        return self._state.marks.forget([*map(Entry, normal_urls(urls))], "quarantine")

    def send(
        self,
        peer: str,
        urls: Iterable[str],
        *,
        crawl: str = DEFAULT_CRAWL,
        token: str | None = None,
        priority: int = 0,
        meta: Mapping[str, Any] | None = None,
    ) -> Receipt:
        """Hand URLs to a crawl of another deployment. `peer` is a name under `peers` in the settings, or a URL."""
        from hostwise._peers.sending import send

        return send(self._deployment, peer, to_entries(urls, priority=priority, meta=meta), crawl=crawl, token=token)

    def doctor(self) -> "list[Finding]":
        """Check Redis, the broker and the workers."""
        from hostwise._doctor.checks import examine

        settings = self._deployment.settings
        return examine(settings.model_copy(update={"redis": None}) if self._deployment.server else settings)

    @classmethod
    def _of(cls, deployment: Deployment) -> Self:
        crawler = cls.__new__(cls)
        crawler._attach(deployment)
        return crawler

    def _attach(self, deployment: Deployment) -> None:
        self._deployment, self._state, self._per_host = deployment, deployment.state, PerHost(deployment.settings)

    def _open(self, name: str, options: dict[str, Any], *, renew: bool) -> Crawl:
        crawl = Crawl(self._deployment, spec := self._state.crawls.open(name, options, renew=renew))
        crawl._runs.catch_up(spec)
        return crawl

    def _existing(self, name: str | None) -> Crawl:
        """The named crawl; without a name, the default one or the only one."""
        if spec := self._state.crawls.find(name or DEFAULT_CRAWL):
            return Crawl(self._deployment, spec)
        crawls = self.crawls()
        if name is None and len(crawls) == 1:
            return crawls[0]
        problem = (
            f"no crawl is called {name!r}" if name else "say which crawl, with --name" if crawls else "no crawl yet"
        )
        raise UsageError(problem + (f"; there are: {', '.join(crawl.name for crawl in crawls)}" if crawls else ""))

    def _host_page(self, search: str, paused: bool, offset: int, limit: int) -> tuple[list[Host], int]:
        """One page, and the number of hosts that match."""
        if offset < 0 or limit < 1:
            raise UsageError("offset must be at least 0, and limit at least 1")
        states, matches = self._state.hosts.page(search=search.lower(), only_paused=paused, offset=offset, limit=limit)
        return [describe_host(state, self._per_host(state.host)) for state in states], matches

    def _rescheduled(self, host: str) -> Host:
        self._state.frontier.reschedule_host(host)
        return self._described(host)

    def _described(self, host: str) -> Host:
        return describe_host(self._state.hosts.read([host])[0], self._per_host(host))


def checked_options(name: str, options: dict[str, Any]) -> dict[str, Any]:
    if not isinstance(name, str) or not re.fullmatch(r"\w[\w .:-]{0,127}", name):
        raise UsageError(f"bad crawl name {name!r:.80}: use up to 128 letters, digits, spaces and . : - _")
    return validate(CrawlOptions, options, "crawl option").model_dump(mode="json", exclude_unset=True)
