"""Flags that several commands share. A dataclass of them becomes one parameter of a command."""

import dataclasses
import inspect
import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Annotated, Any, get_type_hints

from typer import Argument, Option, Typer

from hostwise._api.crawl import Crawl
from hostwise._api.service import Service
from hostwise._api.workers_settings import warning_about
from hostwise._cli.help import Command
from hostwise._cli.output import tell
from hostwise._core.frontier.entries import check_priority, encode_meta, request_from_json, to_entries
from hostwise._core.frontier.listed import listed_entries
from hostwise._errors import UsageError
from hostwise._model.receipt import Rejection
from hostwise._model.records import Entry, Role
from hostwise._model.request import Request
from hostwise._settings.model import Settings
from hostwise._settings.sources import allow_imports, parse_assignments
from hostwise._worker.deployment import Deployment
from hostwise._worker.joining import load_with_app

ONE_REQUEST = "A URL, a result's id, or a request as a JSON object."

AsJson = Annotated[bool, Option("--json", help="Print JSON.")]
HostFilter = Annotated[str | None, Option("--host", metavar="HOST", help="Only this host.")]
OutcomeFilter = Annotated[list[str] | None, Option("--outcome", metavar="OUTCOME", help="Repeat, or use commas.")]
Stage = Annotated[str | None, Option("--stage", metavar="NAME", help="Only this stage.")]


def named(words: list[str] | None) -> list[str | Request]:
    """Where a command takes a URL, a JSON object describes a request."""
    try:
        return [request_from_json(json.loads(word)) if word.startswith("{") else word for word in words or ()]
    except (json.JSONDecodeError, RecursionError) as error:
        raise UsageError(f"a request must be a JSON object: {error}") from None


def _option(section: str, name: str, help: str, metavar: str | None = None, *aliases: str) -> Any:
    return Option(name, *aliases, help=help, metavar=metavar, show_default=False, rich_help_panel=section)


_where = partial(_option, "Deployment and settings")
_seed = partial(_option, "What to fetch")
_follow = partial(_option, "Which links to follow")
_keep = partial(_option, "What to keep")
_browser = partial(_option, "Running pages' scripts in a browser")
_polite = partial(_option, "How to treat hosts")


@dataclass(frozen=True)
class Common:
    redis: Annotated[str | None, _where("--redis", "A fleet's Redis. Default: an embedded one.", "URL")] = None
    out: Annotated[str | None, _where("--out", "Output, and the embedded state. Default: out.", "DIR")] = None
    name: Annotated[str | None, _where("--name", "Which crawl. Default: default.", "CRAWL")] = None
    config: Annotated[str | None, _where("--config", "Default: hostwise.toml.", "FILE")] = None
    assignments: Annotated[list[str] | None, _where("--set", "Change a setting; repeatable.", "KEY=VALUE")] = None
    allow_private: Annotated[bool, _where("--allow-private", "Allow private and loopback addresses.")] = False
    app: Annotated[
        str | None,
        _where("--app", "Your Celery app, as `celery -A` takes it.", "MODULE", "-A"),
    ] = None

    def overrides(self) -> dict[str, Any]:
        flags = {"redis": self.redis, "out": self.out, "allow_private": self.allow_private or None, "app": self.app}
        return parse_assignments(self.assignments or ()) | {k: v for k, v in flags.items() if v is not None}

    def settings(self) -> Settings:
        allow_imports(self.config)
        return load_with_app(self.config, self.overrides())

    def service(self, *, create: bool = False) -> Service:
        """For a command that starts no workers."""
        settings = self.settings()
        self.warn_of_workers_settings()
        return Service(Deployment(settings, create=create))

    def warn_of_workers_settings(self) -> None:
        if warning := warning_about(parse_assignments(self.assignments or ())):
            tell(f"warning: {warning}")

    @contextmanager
    def crawl(self) -> Iterator[Crawl]:
        with self.service() as service:
            yield service.existing(self.name)


@dataclass(frozen=True)
class Seeds:
    urls: Annotated[
        list[str] | None,
        Argument(metavar="URL", help="Where to start: a URL, or a request as a JSON object.", show_default=False),
    ] = None
    files: Annotated[
        list[str] | None, _seed("--from", "A list: text, CSV, JSON, .xlsx or Parquet; - is stdin.", "FILE")
    ] = None
    column: Annotated[str | None, _seed("--column", "The URL column: a name, a number, or `line`.", "COLUMN")] = None
    encoding: Annotated[str | None, _seed("--encoding", "The list's, such as cp1251. Default: guessed.", "NAME")] = None
    sitemap: Annotated[list[str] | None, _seed("--sitemap", "A sitemap or a feed; repeatable.", "URL")] = None
    priority: Annotated[int, _seed("--priority", "Higher goes first on its host.", "N")] = 0
    meta: Annotated[str | None, _seed("--meta", "A JSON object to keep with each URL.", "JSON")] = None

    def __bool__(self) -> bool:
        return bool(self.urls or self.files or self.sitemap)

    def entries(self) -> Iterator[Entry | Rejection]:
        """Fails at once, before anything is started, on a bad flag or file."""
        try:
            meta = json.loads(self.meta) if self.meta else None
        except ValueError as error:
            raise UsageError(f"--meta is not JSON: {error}") from None
        check_priority(self.priority)
        encode_meta(meta)
        return chain(
            to_entries(named(self.urls), priority=self.priority, meta=meta),
            to_entries(self.sitemap or (), priority=self.priority, role=Role.SITEMAP),
            *[
                listed_entries(file, column=self.column, encoding=self.encoding, priority=self.priority, meta=meta)
                for file in self.files or ()
            ],
        )


@dataclass(frozen=True)
class Options:
    depth: Annotated[int | None, _follow("--depth", "Links to follow from a seed. Default: 0.", "N")] = None
    scope: Annotated[str | None, _follow("--scope", "host (default), domain, prefix, subtree or any.", "KIND")] = None
    include: Annotated[list[str] | None, _follow("--include", "Follow only links that match.", "REGEX")] = None
    exclude: Annotated[list[str] | None, _follow("--exclude", "Skip links that match.", "REGEX")] = None
    strict_scope: Annotated[
        bool | None, _follow("--strict-scope/--no-strict-scope", "Hold handlers' requests to the scope and patterns.")
    ] = None
    max_pages: Annotated[int | None, _follow("--max-pages", "The crawl's page budget.", "N")] = None
    max_pages_per_host: Annotated[int | None, _follow("--max-pages-per-host", "Each host's budget.", "N")] = None
    max_query_variants: Annotated[int | None, _follow("--max-query-variants", "Of a path. Default: 1000.", "N")] = None
    content_types: Annotated[list[str] | None, _keep("--content-type", "Store only these: image/*.", "GLOB")] = None
    purpose: Annotated[
        list[str] | None, _keep("--purpose", "Obey sites' opt-outs from search, ai-input or ai-train.", "USE")
    ] = None
    strip_params: Annotated[list[str] | None, _follow("--strip-param", "Drop this query parameter.", "GLOB")] = None
    strip_tracking: Annotated[
        bool | None, _follow("--strip-tracking/--no-strip-tracking", "Drop utm_*, fbclid, session ids and the like.")
    ] = None
    requisites: Annotated[
        bool | None, _keep("--requisites/--no-requisites", "Also fetch images, scripts and styles.")
    ] = None
    sitemaps: Annotated[bool | None, _follow("--sitemaps/--no-sitemaps", "Find and read the seeds' sitemaps.")] = None
    check_links: Annotated[
        bool | None, _follow("--check-links/--no-check-links", "Fetch links that are not followed.")
    ] = None
    keep_links: Annotated[
        bool | None, _keep("--keep-links/--no-keep-links", "Keep each page's links in its result.")
    ] = None
    recheck: Annotated[bool | None, _seed("--recheck", "Probe dead URLs again, in this run.")] = None
    handlers: Annotated[list[str] | None, _keep("--handler", "Run only this handler; repeatable.", "NAME")] = None
    fingerprint: Annotated[
        str | None, _keep("--fingerprint", "What counts as a change: a CSS selector, or module:function.", "PART")
    ] = None
    change_history: Annotated[
        int | None, _keep("--change-history", "Changes kept besides each URL's latest. Default: 1000.", "N")
    ] = None
    keep: Annotated[str | None, _keep("--keep", "Forget what was last fetched longer ago. Default: forever.", "T")] = (
        None
    )
    render: Annotated[
        str | None, _browser("--render", "never (default), always, or auto, which learns where it finds more.", "WHEN")
    ] = None
    wait_for: Annotated[
        str | None, _browser("--wait-for", "Done when this appears. Default: when the network is quiet.", "SELECTOR")
    ] = None
    scroll: Annotated[int | None, _browser("--scroll", "Scroll to the page's end, up to N times.", "N")] = None
    click: Annotated[str | None, _browser("--click", "Click this while it is there.", "SELECTOR")] = None
    clicks: Annotated[int | None, _browser("--clicks", "The most clicks on one page. Default: 10.", "N")] = None
    screenshot: Annotated[bool | None, _browser("--screenshot/--no-screenshot", "Keep a picture of each page.")] = None

    def given(self) -> dict[str, Any]:
        return {name: value for name, value in dataclasses.asdict(self).items() if value not in (None, [])}


@dataclass(frozen=True)
class PolitenessFlags:
    """Short for --set, on the commands that start workers."""

    delay: Annotated[str | None, _polite("--delay", "Between requests to a host. Default: 1s.", "T")] = None
    user_agent: Annotated[str | None, _polite("--user-agent", "Say who you are, and how to reach you.", "TEXT")] = None

    def added_to(self, common: Common) -> Common:
        settings = {"politeness.delay": self.delay, "http.user_agent": self.user_agent}
        given = [f"{key}={json.dumps(value)}" for key, value in settings.items() if value is not None]
        return dataclasses.replace(common, assignments=[*(common.assignments or ()), *given])


def command(
    group: Typer, *examples: str, name: str | None = None
) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Register a command, and spread each of its dataclass parameters into flags."""

    def register(function: Callable[..., None]) -> Callable[..., None]:
        hints = get_type_hints(function, include_extras=True)
        bundles = {
            key: hint for key, hint in hints.items() if isinstance(hint, type) and dataclasses.is_dataclass(hint)
        }
        parameters = [
            parameter.replace(kind=inspect.Parameter.KEYWORD_ONLY)
            for own in inspect.signature(function).parameters.values()
            for parameter in (
                inspect.signature(bundles[own.name]).parameters.values() if own.name in bundles else [own]
            )
        ]

        def call(**flags: Any) -> None:
            for key, bundle in bundles.items():
                flags[key] = bundle(**{field.name: flags.pop(field.name) for field in dataclasses.fields(bundle)})
            function(**flags)

        call.__dict__["__signature__"] = inspect.Signature(parameters)
        call.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        group.command(name or function.__name__, cls=Command, help=function.__doc__, epilog="\n".join(examples))(call)
        return function

    return register
