"""What `hostwise crawl` leaves beside the state: its flags, which may hold passwords, and an export of its results."""

import contextlib
import json
import tempfile
from itertools import islice
from pathlib import Path
from typing import Any

from hostwise._archive.names import parse_name
from hostwise._core.state.state import State
from hostwise._model.records import Entry
from hostwise._model.reports import from_public_id

RESULTS_FILE = "results.jsonl"
_PREFIX, _SUFFIX = "last-run", ".json"


def remember(folder: Path, record: dict[str, Any]) -> None:
    """`record["common"]` holds the flags, and among them the crawl's name."""
    with contextlib.suppress(OSError):
        forget(folder, record["common"]["name"])
        # Not named after the crawl, since some file systems take `Shop` for `shop`.
        with tempfile.NamedTemporaryFile("w", prefix=_PREFIX, suffix=_SUFFIX, dir=folder, delete=False) as file:
            json.dump(record, file)


def find(folder: Path, crawl: str) -> dict[str, Any] | None:
    """A crawl that has had no run of its own gets the latest, whose workers served it."""
    records = list(_latest_first(folder).values())
    own = [record for record in records if record["common"]["name"] == crawl]
    return next(iter(own or records), None)


def forget(folder: Path, crawl: str) -> None:
    for path, record in _latest_first(folder).items():
        if record["common"]["name"] in (crawl, None):  # one that names no crawl may be this one's
            path.unlink(missing_ok=True)


def erase_results(state: State, crawl_id: str, out: Path) -> None:
    """Delete results.jsonl if it is this crawl's.

    That is told from its first result with a WARC file, or else from its first result.
    """
    try:
        with (out / RESULTS_FILE).open("rb") as file:
            rows = list(map(json.loads, islice(file, 1000)))
        row = next((row for row in rows if row["warc"]), rows[0])
        name, request = row["warc"] and row["warc"]["file"], from_public_id(row.get("id", "")) or Entry(row["url"])
    except (OSError, ValueError, LookupError, TypeError):
        return
    if parsed := name and parse_name(name):
        is_ours = parsed.crawl_id == crawl_id
    else:
        stored = state.results.find(crawl_id, request)
        is_ours = bool(stored) and (not name or state.warcs.holds_records_of(name, crawl_id))
    if is_ours:
        (out / RESULTS_FILE).unlink(missing_ok=True)


def _latest_first(folder: Path) -> dict[Path, dict[str, Any]]:
    found = []
    for path in folder.glob(f"{_PREFIX}*{_SUFFIX}"):
        with contextlib.suppress(OSError, ValueError):
            found.append((path.stat().st_mtime, path, json.loads(path.read_text())))
    return {path: record for _, path, record in sorted(found, reverse=True)}
