"""Formats 1 and 2 wrote all crawls' records to the same WARC files, and counted nothing for a crawl."""

from collections import defaultdict
from contextlib import suppress

from hostwise._archive.names import parse_name
from hostwise._core.state.files import OTHER_FILES
from hostwise._core.state.state import State
from hostwise._core.state.warcs import SHARED_FILES
from hostwise._core.upkeep.stocktaking import other_files
from hostwise._errors import StorageError
from hostwise._model.records import decode_result, locations_of
from hostwise._web.urls import host_of


def note_shares(state: State) -> None:
    """Record which crawls have records in each file.

    A file that no result refers to counts for all crawls, since it may hold older versions of their pages.
    """
    crawls, owners, unreadable = [spec.id for spec in state.crawls.all()], defaultdict[str, set[str]](set), set[str]()
    for crawl_id in crawls:
        try:
            for name in _read_rows(state, crawl_id) | _files_of_changes(state, crawl_id):
                owners[name].add(crawl_id)
        except StorageError:
            unreadable.add(crawl_id)
    sizes: dict[str, int] = {}
    with suppress(StorageError):
        sizes = {
            file.name: file.size for file in state.roots.own.listing("warc/hostwise-") if not parse_name(file.name)
        }
    shares = {name: sorted((owners[name] or set(crawls)) | unreadable) for name in {*owners, *sizes} if crawls}
    for name, ids in shares.items():
        state.database.redis.hset(f"{state.database.meta}shared_warcs", name, "".join(f"{id} " for id in ids))
    for crawl_id in crawls:
        stored = {SHARED_FILES: sum(sizes.get(name, 0) // len(ids) for name, ids in shares.items() if crawl_id in ids)}
        with suppress(StorageError):
            stored[OTHER_FILES] = sum(file.size for file in other_files(state, crawl_id))
        state.crawls.set_flags(crawl_id, {f"correction:{kind}": n for kind, n in stored.items()}, in_first=True)


def _read_rows(state: State, crawl_id: str) -> set[str]:
    """Return the files that the crawl's rows refer to. Also count its requests, from each row's attempts."""
    files, requests, refused = set[str](), 0, dict[bytes, int]()
    for entry, verdict in state.results.stream(crawl_id):
        files.update(location[0] for location in locations_of(entry, verdict))
        requests += entry.attempts if verdict.attempts is None else verdict.attempts
        if verdict.barrier == "budget" and entry.parent and len(refused) < 10_000:
            refused[entry.id + host_of(entry.url).encode()] = 0
    state.crawls.set_flags(crawl_id, {"requests": requests}, in_first=True)
    if refused:
        state.database.redis.zadd(f"{state.database.meta}over_budget:{crawl_id}", refused)
    return files


def _files_of_changes(state: State, crawl_id: str) -> set[str]:
    logs = (state.database.redis.zscan_iter(f"{prefix}changes:{crawl_id}") for prefix in state.database.prefixes)
    rows = (decode_result(item.split(b" ", 4)[4]) for items in logs for item, _ in items)
    return {location[0] for row in rows for location in locations_of(*row)}
