"""What belongs to one named crawl: its depth, scope and limits. They are stored with the crawl."""

from collections.abc import Sequence
from datetime import timedelta
from typing import Annotated, Any, Literal, TypedDict

from pydantic import Field, JsonValue

from hostwise._model.preferences import Purpose
from hostwise._settings.units import Duration, PositiveDuration
from hostwise._settings.values import Count, LinearRegexes, Name, OneOrMany, PositiveCount, Regexes, Section, Words


class CrawlOptions(Section):
    depth: Count = 0
    scope: Literal["host", "domain", "prefix", "subtree", "any"] = "host"
    include: Regexes = ()
    exclude: Regexes = ()
    include_paths: LinearRegexes = ()
    exclude_paths: LinearRegexes = ()
    strict_scope: bool = False  # handlers' requests are bound by the scope and the patterns, as links are
    max_pages: PositiveCount | None = None
    max_pages_per_host: PositiveCount | None = None
    max_query_variants: PositiveCount = 1000
    content_types: Words = ()
    purpose: Annotated[tuple[Purpose, ...], OneOrMany] | None = None
    requisites: bool = False
    sitemaps: bool = False
    check_links: bool = False
    keep_links: bool = False
    strip_tracking: bool = False
    strip_params: Words = ()
    recheck: bool = False
    cookies: bool = True
    trusted: bool = True
    meta: dict[str, JsonValue] = Field(default={})
    handlers: Annotated[tuple[Name, ...], OneOrMany] | None = None  # None: all of them
    fingerprint: Annotated[str, Field(min_length=1, max_length=1000)] | None = None  # a selector, or module:function
    change_history: PositiveCount = 1000
    keep: PositiveDuration | None = None  # None: for ever
    render: Literal["never", "auto", "always"] = "never"
    wait: Duration = 0.0
    wait_for: str | None = None  # a CSS selector
    scroll: Annotated[Count, Field(le=1000)] = 0
    click: Annotated[str, Field(min_length=1, max_length=1000)] | None = None  # a CSS selector
    clicks: Annotated[PositiveCount, Field(le=1000)] = 10
    screenshot: bool = False


class GivenOptions(TypedDict, total=False):
    """The same options, as keyword arguments."""

    depth: int
    scope: Literal["host", "domain", "prefix", "subtree", "any"]
    include: str | Sequence[str]
    exclude: str | Sequence[str]
    include_paths: str | Sequence[str]
    exclude_paths: str | Sequence[str]
    strict_scope: bool
    max_pages: int | None
    max_pages_per_host: int | None
    max_query_variants: int
    content_types: str | Sequence[str]
    purpose: Purpose | Sequence[Purpose] | None
    requisites: bool
    sitemaps: bool
    check_links: bool
    keep_links: bool
    strip_tracking: bool
    strip_params: str | Sequence[str]
    recheck: bool
    cookies: bool
    trusted: bool
    meta: dict[str, Any]
    handlers: str | Sequence[str] | None
    fingerprint: str | None
    change_history: int
    keep: float | str | timedelta | None
    render: Literal["never", "auto", "always"]
    wait: float | str | timedelta
    wait_for: str | None
    scroll: int
    click: str | None
    clicks: int
    screenshot: bool
