"""A request's label and meta win over the same URL found as a plain link, whichever came first."""

from collections.abc import Sequence

import msgspec

from hostwise._core.state.results import Results
from hostwise._core.state.scripts import WAITING, script
from hostwise._model.records import Entry, Role, Verdict, decode_entry, encode, stored_copy
from hostwise._web.urls import host_of
from hostwise_backoff._inner import Database

_RELABEL = script("relabel")


class Labels:
    def __init__(self, database: Database, results: Results) -> None:
        self._database, self._results = database, results

    def relabel(self, crawl_id: str, duplicates: Sequence[Entry], stages: str) -> list[Entry]:
        """Return those to fetch again: a redirect, to label its target, and a link that was only checked."""
        by_partition: dict[int, dict[bytes, Entry]] = {}
        for entry in duplicates:
            by_partition.setdefault(self._database.partition_of(host_of(entry.url)), {}).setdefault(entry.id, entry)
        to_refetch: list[Entry] = []
        for partition, by_id in by_partition.items():
            left = list(by_id.values())
            while left:
                left = self._try(crawl_id, partition, left, stages, to_refetch)
        return to_refetch

    def _try(
        self, crawl_id: str, partition: int, wanted: list[Entry], stages: str, to_refetch: list[Entry]
    ) -> list[Entry]:
        """Return those that a turn changed meanwhile."""
        prefix, tried, calls = self._database.prefixes[partition], [], []
        for entry, (stored, known, verdict) in zip(wanted, self._known(crawl_id, partition, wanted), strict=True):
            if known is None or known.role in (Role.SEED, Role.SITEMAP):
                continue
            if known.role == Role.CHECKED or (verdict and verdict.redirect_to):
                to_refetch.append(entry)
                continue
            relabelled = msgspec.structs.replace(
                known, role=Role.SEED, label=entry.label, meta=entry.meta, render=entry.render
            )
            call = _RELABEL(
                prefix,
                crawl=crawl_id,
                host=host_of(entry.url),
                id=entry.id,
                expected=stored,
                entry=encode(relabelled),
                verdict=encode(verdict) if verdict else None,
                stages=stages if verdict and stored_copy(known, verdict) else "",
            )
            tried.append(entry)
            calls.append(call)
        return [entry for entry, is_done in zip(tried, self._database.run_many(calls), strict=True) if not is_done]

    def _known(
        self, crawl_id: str, partition: int, wanted: list[Entry]
    ) -> list[tuple[bytes, Entry | None, Verdict | None]]:
        """For each, its value in the crawl's seen set, its entry, and its verdict if it has finished."""
        key = f"{self._database.prefixes[partition]}urls:{crawl_id}"
        values = [value or b"" for value in self._database.redis.hmget(key, [entry.id for entry in wanted])]
        positions = {value: int(value[2:]) for value in values if value and not value.startswith(WAITING)}
        results = self._results.at_each(crawl_id, partition, list(positions.values()))
        known: list[tuple[bytes, Entry | None, Verdict | None]] = []
        for value in values:
            if value.startswith(WAITING):
                known.append((value, decode_entry(value[1:]), None))
            else:
                entry, verdict = results.get(positions.get(value, -1), (None, None))
                known.append((value, entry, verdict))
        return known
