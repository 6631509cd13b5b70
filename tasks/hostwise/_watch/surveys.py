"""Has one process survey a crawl's links after a whole refresh, before the crawl counts as finished."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial

from _hostwise_redis.scripts import milliseconds
from hostwise._core.frontier.retiring import retire
from hostwise._core.frontier.rules import CrawlRules
from hostwise._core.state.frontier import CrawlDeleted
from hostwise._core.state.scripts import script
from hostwise._core.state.state import State
from hostwise._http.cpu import giving_way
from hostwise._settings.model import Settings

_TAKE = script("take_survey")

_UNLINKED = "nothing links to it any more"
_PATIENCE = 120.0  # after which a survey that has gone silent is given out again
_MOST_ROWS = 10_000_000  # whose ids take a gigabyte


class Surveys:
    def __init__(self, state: State, settings: Settings) -> None:
        self._state, self._settings, self._key = state, settings, f"{state.database.meta}surveys"

    @contextmanager
    def planned(self, crawl: CrawlRules) -> Iterator[None]:
        """Plan a survey. It starts only once the refresh is queued, and the crawl is not finished until it is done."""
        if is_needed := bool(crawl.options.depth or self._state.crawls.has_scope(crawl.id)):
            self._put_off(crawl.id, _PATIENCE)
            self._state.crawls.set_follow_ups(crawl.id, 1)
        try:
            yield
        finally:
            if is_needed:
                self._put_off(crawl.id, 0)

    def count(self) -> int:
        return int(self._state.database.redis.zcard(self._key))

    def work(self, only: str | None = None) -> bool:
        """Do those whose crawl has nothing else left. Return whether there were any."""
        state, has_worked = self._state, False
        due = map(bytes.decode, state.database.redis.zrangebyscore(self._key, "-inf", milliseconds(state.now())))
        for crawl_id in (crawl_id for crawl_id in due if only in (None, crawl_id)):
            counts = state.crawls.counts(crawl_id)
            if counts.waiting or counts.jobs:
                continue
            if state.database.run(_TAKE(state.database.meta, crawl=crawl_id, patience=milliseconds(_PATIENCE))):
                is_whole = not (counts.closes_at and "expired" in counts.outcomes)
                if is_whole and sum(counts.outcomes.values()) <= _MOST_ROWS:
                    self._survey(crawl_id)
                if state.database.redis.zscore(self._key, crawl_id) != 0 and not state.crawls.counts(crawl_id).waiting:
                    state.crawls.set_follow_ups(crawl_id, 0)
                    state.database.redis.zrem(self._key, crawl_id)
                else:  # more work has come
                    self._put_off(crawl_id, 0)
                has_worked = True
        return has_worked

    def _survey(self, crawl_id: str) -> None:
        from hostwise._watch.unlinked import Survey

        state = self._state
        with suppress(CrawlDeleted):
            if spec := state.crawls.by_id(crawl_id):
                crawl, results = CrawlRules(spec), state.crawls.counts(crawl_id).results
                survey = Survey(state, self._settings, crawl, partial(self._keep_alive, crawl_id))
                unlinked, counts = survey.run(), state.crawls.counts(crawl_id)
                # Results that came during the survey may link to the pages that it found unlinked. So those are retired
                # only if no result came, or if the crawl is watched and so never stands still.
                if counts.results == results or counts.watched:
                    retire(state, crawl, giving_way(unlinked), _UNLINKED, is_change=True)

    def _put_off(self, crawl_id: str, seconds: float) -> None:
        self._state.database.redis.zadd(self._key, {crawl_id: seconds and milliseconds(self._state.now() + seconds)})

    def _keep_alive(self, crawl_id: str) -> None:
        if self._state.database.redis.zscore(self._key, crawl_id):
            self._put_off(crawl_id, _PATIENCE)
