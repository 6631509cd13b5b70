"""A worker's copy of each crawl's rules."""

from collections.abc import Callable
from functools import lru_cache

from hostwise._core.frontier.rules import CrawlRules
from hostwise._core.state.crawls import Crawls
from hostwise._core.state.frontier import CrawlDeleted


def cached_rules(crawls: Crawls) -> Callable[[str, int], CrawlRules]:
    """Looks rules up by a crawl's id and revision. Redis is asked again only for a new revision."""

    @lru_cache(maxsize=1024)
    def rules_of(crawl_id: str, revision: int) -> CrawlRules:
        if (spec := crawls.by_id(crawl_id)) is None:
            raise CrawlDeleted
        return CrawlRules(spec)

    return rules_of
