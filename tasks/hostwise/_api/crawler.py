"""A deployment, as its users and operators see it."""

import os
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, Self, Unpack

from hostwise._api.arguments import DurationLike, ManyNamed
from hostwise._api.crawl import Crawl
from hostwise._api.hosts import BLOCK_REASON
from hostwise._api.marks import QUARANTINE_REASON
from hostwise._api.service import DEFAULT_CRAWL, LOCAL_GRACE, Service
from hostwise._api.workers_settings import warning_about
from hostwise._core.frontier.entries import to_entries
from hostwise._core.upkeep import stocktaking
from hostwise._errors import UsageError
from hostwise._model.receipt import Receipt
from hostwise._model.reports import Host, Incident, MarkedUrl
from hostwise._model.request import Request
from hostwise._settings.crawl_options import GivenOptions
from hostwise._settings.sources import load_settings
from hostwise._worker.deployment import Deployment
from hostwise._worker.workers import preflight, worker_programs
from hostwise_backoff._inner import HostRule

if TYPE_CHECKING:
    from hostwise._api.doctor import Finding
    from hostwise._tickets.callbacks import Signatures

Path = str | os.PathLike[str]


class Crawler:
    """A connection to a deployment: its crawls, its hosts, and its memory of failed URLs.

    Where a method takes `urls` to mark or to clear, each may also be a `Request`, a `Result`, or a result's `id`.
    """

    _service: Service

    def __init__(self, redis: str | None = None, *, config: Path | None = None, **settings: Any) -> None:
        """Connect to a fleet's Redis or, without one, to the embedded state that `out` names.

        Keyword arguments are settings, as in hostwise.toml. The workers go by their own: giving one of theirs here
        changes nothing, and warns.
        """
        loaded = load_settings(config, settings | ({"redis": redis} if redis else {}))
        if warning := warning_about(settings):
            warnings.warn(warning, stacklevel=2)
        self._service = Service(Deployment(loaded, create=False))

    @classmethod
    def local(cls, out: Path = "out", *, processes: int = 1, config: Path | None = None, **settings: Any) -> Self:
        """Start an embedded server and workers. They stop with `close`, the `with` block, or this process.

        Keyword arguments are settings, as in hostwise.toml: `Crawler.local("out", politeness={"delay": "2s"})`.
        """
        if type(processes) is not int or processes < 0:
            raise UsageError(f"processes must be a whole number from 0 up, not {processes!r}")
        loaded = load_settings(config, {"redis": None, "broker": None, **settings, "out": out})
        for warning in preflight(loaded):
            warnings.warn(warning, stacklevel=2)
        crawler: Self = cls.__new__(cls)
        crawler._service = Service(deployment := Deployment(loaded, create=True), starts_workers=processes > 0)
        try:
            stocktaking.check_folder(deployment.state)  # before anyone can take a crawl for finished
            programs = worker_programs(deployment.settings, processes=processes, events=False)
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
        """Disconnect, and stop the server and the workers that `local` started."""
        self._deployment.close()

    def crawl(
        self,
        name: str = DEFAULT_CRAWL,
        *,
        create: bool = True,
        time_limit: DurationLike | None = None,
        on_finished: "Signatures" = None,
        on_change: "Signatures" = None,
        **options: Unpack[GivenOptions],
    ) -> Crawl:
        """Open a crawl, creating it if need be. Options that are not given keep their stored values.

        Args:
            name: Up to 128 letters, digits, spaces and `. : - _`.
            create: With False, a crawl that does not exist is a `UsageError`.
            time_limit: Then end what is left as `expired`. It counts from now, and queues the URLs that an earlier
                limit expired.
            on_finished: A Celery signature that gets the status, as JSON, each time the crawl runs out of work. `[]`
                removes it.
            on_change: A Celery signature that gets each change from now on, as JSON, at least once. `[]` removes it.
            depth: How many links to follow from a seed.
            scope: Follow links within the seeds' `host`, `domain`, `prefix` or `subtree`, or `any` link. The prefix of
                `/docs/intro` is `/docs/`, and its subtree is `/docs/intro/`.
            include: Follow only links that match one of these regular expressions.
            exclude: Follow no link that matches one of these.
            include_paths: As `include`, for the path alone. These expressions take linear time, so they may come from
                strangers, and cannot look around or refer back.
            exclude_paths: The same, as `exclude`.
            strict_scope: Hold handlers' requests to `scope`, `include` and `exclude`. Others end `refused`.
            max_pages: The crawl's page budget.
            max_pages_per_host: Each host's page budget.
            max_query_variants: The most query strings to follow for one path.
            content_types: Store only bodies of these types, such as `image/*`.
            purpose: What the pages are for: `search`, `ai-input`, `ai-train`, or several. A page whose site says no to
                that ends `disallowed`, and is not kept.
            requisites: Also fetch each page's images, scripts and styles.
            sitemaps: Find and read the seeds' sitemaps.
            check_links: Fetch the links that are not followed, to see whether they work.
            keep_links: Keep each page's links in its result.
            strip_tracking: Drop `utm_*`, `fbclid` and the like from URLs.
            strip_params: Drop the query parameters that match these globs.
            recheck: Probe dead URLs again, in this run.
            cookies: With False, it keeps no site's cookies, so one request has no effect on the next.
            trusted: False is for URLs from strangers. They get no more of the secrets in the settings than links do.
            meta: A small JSON object of your own, which comes back as `Crawl.meta`.
            handlers: The names of the handlers that get its pages. None, the default, is all of them.
            fingerprint: The part of a page that counts when it changes: a CSS selector, or `module:function`.
            change_history: How many changes are kept, besides each URL's latest.
            keep: Whatever was last fetched longer ago goes: result, page, items and changes. None, the default, keeps
                everything.
            render: Run pages' scripts in a browser: `never`, `always`, or `auto`, which learns where that finds more.
            wait: Once a rendered page has loaded, wait this much longer, within `render.timeout`.
            wait_for: A render is done when this CSS selector appears, and not when the network is quiet.
            scroll: Scroll a rendered page to its end, up to this many times.
            click: In a rendered page, click what this CSS selector matches while it is there, such as "load more" or a
                consent button, and wait for quiet after each click.
            clicks: The most clicks on one page.
            screenshot: Keep a picture of each rendered page.
        """
        return self._service.crawl(name, options, time_limit, on_finished, on_change, create=create)

    def crawls(self) -> list[Crawl]:
        """Every crawl, by name."""
        return self._service.crawls()

    def hosts(self, search: str = "", *, paused: bool = False, offset: int = 0, limit: int = 100) -> list[Host]:
        """Hosts with work, a pause or a pace: paused ones first, then by backlog."""
        return self._service.hosts.page(search, paused=paused, offset=offset, limit=limit)[0]

    def incidents(self, host: str | None = None, *, limit: int = 100) -> list[Incident]:
        """The blocks on record, newest first."""
        return self._service.hosts.incidents(host, limit)

    def block(self, host: str, duration: DurationLike, *, reason: str = BLOCK_REASON) -> Host:
        """Keep the whole fleet off a host. A longer block that is in force stays."""
        return self._service.hosts.block(host, duration, reason)

    def unblock(self, host: str) -> Host:
        """End a host's block, forgive its level, and forget the pace that the incident taught."""
        return self._service.hosts.unblock(host)

    def set_host(
        self,
        pattern: str,
        *,
        delay: DurationLike | None = None,
        connections: int | None = None,
        forget_pace: bool = False,
        clear: bool = False,
    ) -> HostRule:
        """Change how the running fleet treats a host, or a glob such as `*.example.org`. Return the pattern's rule.

        A rule wins over the workers' settings, outlives restarts, and binds `SharedHosts` too. What is not given stays.

        Args:
            pattern: A host name or a glob.
            delay: The least time between the starts of requests.
            connections: The most requests at once.
            forget_pace: Forget the pace that was learned.
            clear: First drop what was set for this pattern before.
        """
        hosts = self._service.hosts
        return hosts.set(pattern, delay=delay, connections=connections, forget_pace=forget_pace, clear=clear)

    def host_rules(self) -> list[HostRule]:
        """What `set_host` has set: a `pattern`, a `delay` and `connections` for each. None is not set."""
        return self._service.hosts.rules()

    def dead(self, host: str | None = None) -> Iterator[MarkedUrl]:
        """The requests that are marked dead, which crawls do not send again before their `until`."""
        return self._service.marks.dead(host)

    def forget_dead(self, urls: ManyNamed = (), *, host: str | None = None) -> int:
        """Clear the dead marks of URLs, or of a whole host. Return how many there were."""
        return self._service.marks.forget_dead(urls, host)

    def quarantined(self, host: str | None = None) -> Iterator[MarkedUrl]:
        """The requests that are in quarantine."""
        return self._service.marks.quarantined(host)

    def quarantine(
        self, urls: ManyNamed, duration: DurationLike | None = None, *, reason: str = QUARANTINE_REASON
    ) -> int:
        """Keep URLs from being fetched, by default for `quarantine.ttl`. Return how many."""
        return self._service.marks.quarantine(urls, duration, reason)

    def release(self, urls: ManyNamed) -> int:
        """Take URLs out of quarantine, and forget their failures. Return how many were in it."""
        return self._service.marks.release(urls)

    def send(
        self,
        peer: str,
        urls: Iterable[str | Request] | Request,
        *,
        crawl: str = DEFAULT_CRAWL,
        token: str | None = None,
        priority: int = 0,
        meta: Mapping[str, Any] | None = None,
    ) -> Receipt:
        """Hand URLs and requests to a crawl of another deployment. A request with headers of its own is not sent.

        `peer` is a name under `peers` in the settings, or a URL.
        """
        from hostwise._peers.sending import send

        deployment, entries = self._deployment, to_entries(urls, priority=priority, meta=meta)
        return send(deployment.state, deployment.settings, peer, entries, crawl=crawl, token=token)

    def doctor(self) -> "list[Finding]":
        """Check Redis, the broker and the workers."""
        from hostwise._api.doctor import examine

        deployment = self._deployment
        embedded = {"redis": None} if deployment.server else {}
        return examine(deployment.settings.model_copy(update=embedded), deployment.app)

    @property
    def _deployment(self) -> Deployment:
        return self._service.deployment


class LazyCrawler(Crawler):
    """Connects on first use, so that it can be made while a module is imported."""

    def __init__(self, connect: Callable[[], Deployment]) -> None:
        self._connect, self._lock = connect, threading.Lock()
        self._connected: Service | None = None

    @property
    def _service(self) -> Service:  # type: ignore[override]
        with self._lock:
            self._connected = self._connected or Service(self._connect())
            return self._connected

    def deployment(self) -> Deployment:
        """For hostwise's own task in the user's app, which shares this connection."""
        return self._deployment

    def close(self) -> None:
        """Disconnect. The next use connects again."""
        with self._lock:
            service, self._connected = self._connected, None
        if service:
            service.deployment.close()
