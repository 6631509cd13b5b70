"""What the fleet has learned about which pages of a host need a browser."""

from enum import Enum
from typing import NamedTuple

from _hostwise_redis.database import Database
from _hostwise_redis.scripts import milliseconds
from hostwise._core.state.scripts import script
from hostwise._model.records import Keyed
from hostwise._web.urls import host_of

_CHOOSE = script("choose_render")
_LEARN = script("learn_render")
_RENDER_AGAIN = script("render_again")

PROBES = 2
CHECK_EVERY = 25
USELESS_TO_STOP = 20
MOST_KINDS = 16
_CHECK_AFTER = 86400.0
_MOST_SKIPPED = 1000
_SKIPPED_LIFETIME = 86400.0
_LIFETIME = 30 * 86400
_ALL_OTHER_KINDS = "other"


class Choice(Enum):
    NEEDED = b"needed"
    PROBE = b"probe"
    CHECK = b"check"
    WAIT = b"wait"  # for probes that are under way
    PLAIN = b"plain"


class Sample(NamedTuple):
    """A page, and the kind whose lesson it follows and adds to."""

    host: str
    kind: str
    crawl_id: str
    id: bytes


class Lessons:
    def __init__(self, database: Database) -> None:
        self._database, self._redis = database, database.redis

    def sample(self, host: str, kind: str, crawl_id: str, id: bytes) -> Sample:
        """After a host's first `MOST_KINDS` kinds, all others share one lesson.

        Otherwise nothing would be learned of a site whose pages all differ.
        """
        kinds = f"{self._database.prefix_of(host)}page_kinds:{host}"
        if not self._redis.sismember(kinds, kind):
            if self._redis.scard(kinds) >= MOST_KINDS:
                return Sample(host, _ALL_OTHER_KINDS, crawl_id, id)
            self._redis.pipeline(transaction=False).sadd(kinds, kind).expire(kinds, _LIFETIME).execute()
        return Sample(host, kind, crawl_id, id)

    def choose(self, sample: Sample, seconds: float) -> Choice:
        """Other pages wait for a probe until `release`, or for `seconds` at most."""
        call = _CHOOSE(
            self._database.prefix_of(sample.host),
            host=sample.host,
            kind=sample.kind,
            crawl=sample.crawl_id,
            id=sample.id,
            probes_needed=PROBES,
            useless_to_stop=USELESS_TO_STOP,
            check_every=CHECK_EVERY,
            check_after=milliseconds(_CHECK_AFTER),
            allowed=milliseconds(seconds),
            most_skipped=_MOST_SKIPPED,
            lifetime=milliseconds(_SKIPPED_LIFETIME),
        )
        return Choice(self._database.run(call))

    def learn(self, sample: Sample, *, has_helped: bool, addition: str) -> None:
        call = _LEARN(
            self._database.prefix_of(sample.host),
            host=sample.host,
            kind=sample.kind,
            crawl=sample.crawl_id,
            has_helped=has_helped,
            addition=addition,
            lifetime=milliseconds(_LIFETIME),
        )
        self._database.run(call)

    def requeue_skipped(self, crawl_id: str, stage: str, page: Keyed) -> bool:
        """Queue the pages that turned out to need a browser after all. If False, the caller's job must run again."""
        call = _RENDER_AGAIN(self._database.prefix_of(host_of(page.url)), crawl=crawl_id, stage=stage, own=page.id)
        return not self._database.run(call)

    def release(self, sample: Sample) -> None:
        probes = f"{self._database.prefix_of(sample.host)}probes:{sample.host}:{sample.kind}"
        self._redis.zrem(probes, f"{sample.crawl_id}:".encode() + sample.id)
