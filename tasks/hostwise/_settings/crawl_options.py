"""What belongs to one named crawl: its depth, scope and limits. They are stored with the crawl."""

from typing import Literal

from hostwise._settings.values import Count, PositiveCount, Regexes, Section, Words


class CrawlOptions(Section):
    depth: Count = 0
    scope: Literal["host", "domain", "prefix", "any"] = "host"
    include: Regexes = ()
    exclude: Regexes = ()
    max_pages: PositiveCount | None = None
    max_pages_per_host: PositiveCount | None = None
    max_query_variants: PositiveCount = 1000
    content_types: Words = ()
    requisites: bool = False
    sitemaps: bool = False
    check_links: bool = False
    keep_links: bool = False
    strip_tracking: bool = False
    strip_params: Words = ()
    recheck: bool = False
