"""Deletes a crawl, with all the keys and folders that the core and the slices declare.

A deletion is recorded first, and each later step is safe to repeat, so any process can finish one that was cut short.
A few seconds later a worker deletes again, to catch what others wrote before they learned of the deletion.
"""

import msgspec

from hostwise._core.state.crawls import Spec
from hostwise._core.state.frontier import CrawlDeleted
from hostwise._core.state.keys import crawl_folders, erase_keys
from hostwise._core.state.scripts import script, write
from hostwise._core.state.state import State

_BEGIN = script("begin_deletion")

_SECOND_PASS_AFTER = 3.0
# How long a machine may be down and still learn that its own folder holds files of an erased crawl.
_ERASED_REMEMBERED_FOR = 30 * 86400


class _Deletion(msgspec.Struct, frozen=True):
    spec: Spec | None  # None: only the second pass is left
    erases: bool
    due: float  # when a worker takes it over


class Deletions:
    def __init__(self, state: State) -> None:
        self._state, self._redis = state, state.database.redis
        self._pending, self._erased = f"{state.database.meta}deletions", f"{state.database.meta}erased"
        self._erased_here_until = 0.0

    def delete(self, crawl_id: str, *, erase: bool) -> list[str]:
        """Return the WARC files that an erased crawl leaves behind, because other crawls have records in them."""
        state, begun = self._state, self._read().get(crawl_id)
        spec = state.crawls.by_id(crawl_id) or (begun.spec if begun else None)
        if not (spec or erase):
            raise CrawlDeleted
        deletion = _Deletion(spec, erase or bool(begun and begun.erases), state.now() + _SECOND_PASS_AFTER)
        state.database.run(_BEGIN(state.database.meta, crawl=crawl_id, deletion=msgspec.json.encode(deletion)))
        remaining = self._finish(crawl_id, deletion)
        for other_id, other in self._read().items():
            # A deletion of an earlier crawl with this name may have been cut short.
            if spec and other.spec and other.spec.name == spec.name:
                remaining += self._finish(other_id, other)
        return remaining

    def unfinished(self, name: str) -> Spec | None:
        return next((one.spec for one in self._read().values() if one.spec and one.spec.name == name), None)

    def work(self) -> None:
        """Finish the deletions that are due.

        Without shared storage, also clear this machine's folder of erased crawls.
        """
        for crawl_id, deletion in self._read().items():
            if deletion.due <= self._state.now() and (deletion.spec or self._redis.hdel(self._pending, crawl_id)):
                self._finish(crawl_id, deletion, is_last=not deletion.spec)
        if self._state.roots.is_shared:
            return
        since = f"({self._erased_here_until}"
        for erased, at in self._redis.zrangebyscore(self._erased, since, "+inf", withscores=True):
            self._erase_files(erased.decode(), erases=True, is_own_only=True)
            self._erased_here_until = at

    def clean_up_after(self, crawl_id: str) -> None:
        """For a worker that has written records, and then found their crawl deleted."""
        deletion = self._read().get(crawl_id)
        if (deletion and deletion.erases) or self._redis.zscore(self._erased, crawl_id):
            self._state.warcs.erase(crawl_id, is_own_only=True)

    def _read(self) -> dict[str, _Deletion]:
        stored = self._redis.hgetall(self._pending)
        return {id.decode(): msgspec.json.decode(record, type=_Deletion) for id, record in stored.items()}

    def _finish(self, crawl_id: str, deletion: _Deletion, *, is_last: bool = False) -> list[str]:
        state, erases = self._state, deletion.erases
        for prefix in state.database.prefixes:  # from here on, no script writes for this crawl
            self._redis.unlink(f"{prefix}crawl:{crawl_id}")
        state.frontier.expire(crawl_id)
        for feature in state.slices:
            feature.catch_up(crawl_id)
            if erases:
                feature.erase(crawl_id)
        erase_keys(state.database, crawl_id, searches=erases)
        if erases:
            write(state.database, "ZADD", self._erased, "NX", state.now(), crawl_id)
            self._redis.zremrangebyscore(self._erased, "-inf", state.now() - _ERASED_REMEMBERED_FOR)
        self._erase_files(crawl_id, erases=erases, is_own_only=False)
        remaining = state.warcs.leave_shared(crawl_id) if erases else []
        if not is_last:
            second_pass = _Deletion(spec=None, erases=erases, due=state.now() + _SECOND_PASS_AFTER)
            write(state.database, "HSET", self._pending, crawl_id, msgspec.json.encode(second_pass))
        return remaining

    def _erase_files(self, crawl_id: str, *, erases: bool, is_own_only: bool) -> None:
        self._state.files.erase(crawl_id, crawl_folders(), is_own_only=is_own_only)
        if erases:
            self._state.warcs.erase(crawl_id, is_own_only=is_own_only)
