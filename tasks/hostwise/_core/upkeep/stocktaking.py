"""Compares the files that are there with those that a crawl should have."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress

from hostwise._archive.blobs import FolderBlobs, Listed
from hostwise._archive.names import parse_name
from hostwise._core.frontier.requeue import may_repeat
from hostwise._core.state.archiver import file_of
from hostwise._core.state.files import OTHER_FILES
from hostwise._core.state.frontier import CrawlDeleted
from hostwise._core.state.keys import crawl_folders
from hostwise._core.state.state import State
from hostwise._core.state.warcs import kind_of
from hostwise._core.upkeep.healing import visit_again
from hostwise._errors import DataLost
from hostwise._http.cpu import giving_way
from hostwise._model.records import Location, Role, locations_of

log = logging.getLogger("hostwise")


def check_folder(state: State) -> None:
    """If a crawl's WARC files hold fewer bytes than were written, as after a power cut, fetch the lost pages again."""
    if not (isinstance(own := state.roots.own, FolderBlobs) and (own.root / "warc").is_dir()):
        return
    counted = {spec.id: state.crawls.counts(spec.id) for spec in giving_way(state.crawls.all())}
    by_crawl, shared = defaultdict[str, list[Listed]](list), state.warcs.all_shares()
    for file in giving_way(own.listing("warc/")):
        for crawl_id in [parsed.crawl_id] if (parsed := parse_name(file.name)) else shared.get(file.name, ()):
            by_crawl[crawl_id].append(file)
    shares = {name: len(ids) for name, ids in shared.items()}
    for crawl_id, counts in counted.items():
        found = state.warcs.sizes(by_crawl[crawl_id], shares)
        kinds = [
            kind for kind in {*counts.stored, *counts.corrections} - {OTHER_FILES} if state.warcs.is_ours_to_judge(kind)
        ]
        expected = {kind: counts.stored.get(kind, 0) + counts.corrections.get(kind, 0) for kind in kinds}
        with suppress(CrawlDeleted, DataLost):
            is_short = any(found[kind] < size for kind, size in expected.items())
            if is_short and not counts.is_cancelled:
                _fetch_lost(state, crawl_id, by_crawl[crawl_id])
            if not (is_short and counts.closes_at) and any(found[kind] != size for kind, size in expected.items()):
                _correct(state, crawl_id, {kind: found[kind] - counts.stored.get(kind, 0) for kind in kinds})


def recount(state: State, crawl_id: str) -> None:
    """Set the crawl's stored bytes to those of its files, where this machine can see them all."""
    if not state.roots.is_shared:
        return
    counts, discarded = state.crawls.counts(crawl_id), state.files.discarded()
    found = state.warcs.sizes(files := state.warcs.listing(crawl_id), state.warcs.shares(crawl_id))
    written = {kind: size + counts.corrections.get(kind, 0) for kind, size in counts.stored.items()}
    if any(found[kind] < size for kind, size in written.items() if kind != OTHER_FILES):
        _fetch_lost(state, crawl_id, files)
    found[OTHER_FILES] = sum(file.size for file in other_files(state, crawl_id) if file.name not in discarded)
    kinds = {*found, *counts.stored, *counts.corrections}
    _correct(state, crawl_id, {kind: found[kind] - counts.stored.get(kind, 0) for kind in kinds})


def other_files(state: State, crawl_id: str) -> Iterator[Listed]:
    return (file for folder in crawl_folders() for file in state.roots.own.listing(f"{folder}/{crawl_id}/"))


def missing_files(state: State, crawl_id: str) -> list[str]:
    """The files that the crawl needs, and that are missing or cut short.

    It looks twice, to skip those just replaced.
    """
    if not (suspects := _missing(state, crawl_id)):
        return []
    held = {name: f" ({urls:,} waiting URLs)" for name, _, urls in state.overflow.files(crawl_id)}
    return [name + held.get(name, "") for name in sorted(suspects & _missing(state, crawl_id))]


def _missing(state: State, crawl_id: str) -> set[str]:
    needed = {name: size for feature in state.slices for name, size in feature.files(crawl_id)}
    needed |= {name: size for name, size, _ in state.overflow.files(crawl_id)}
    for partition in range(state.database.partitions):
        # Only half the size is required: a migration may have made the index in Redis longer than the one in the file.
        needed |= {
            name: size // 2 for record in state.results.segments(crawl_id, partition) for name, size in file_of(record)
        }
    with suppress(DataLost):  # a file of results, which is named too
        for stored in state.results.stream(crawl_id):
            for name, offset, length in locations_of(*stored):
                needed[name] = max(needed.get(name, 0), offset + length)
    sizes = {file.name: file.size for file in (*state.warcs.listing(crawl_id), *other_files(state, crawl_id))}
    return {name for name, size in needed.items() if _is_short(state, (name, 0, size), sizes)}


def _fetch_lost(state: State, crawl_id: str, files: Sequence[Listed]) -> None:
    sizes = {file.name: file.size for file in files}
    results = (stored for stored in giving_way(state.results.stream(crawl_id)) if may_repeat(stored[0]))
    lost = (stored for stored in results if any(_is_short(state, at, sizes) for at in locations_of(*stored)))
    if count := visit_again(state, crawl_id, (stored for stored in lost if stored[0].role != Role.SUBREQUEST)):
        log.warning("%d pages are fetched again, because their records are missing from the WARC files", count)


def _is_short(state: State, location: Location, sizes: Mapping[str, int]) -> bool:
    """The listing may be older than the row, and the file may be in another of the state's roots."""
    name, offset, length = location
    if offset + length <= sizes.get(name, 0):
        return False
    if name not in sizes and name.startswith("warc/") and not state.warcs.is_ours_to_judge(kind_of(name)):
        return False
    try:
        state.files.read(name, offset + length - 1, 1)
    except DataLost:
        return True
    return False


def _correct(state: State, crawl_id: str, corrections: Mapping[str, int]) -> None:
    """The corrections are set and not added, so it does no harm if several workers make them at once."""
    state.crawls.set_flags(crawl_id, {f"correction:{kind}": size for kind, size in corrections.items()}, in_first=True)
