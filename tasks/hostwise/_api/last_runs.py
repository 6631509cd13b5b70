"""The flags that each crawl of an embedded state last ran with. They may hold passwords, so they go when it does."""

import contextlib
import json
import tempfile
from pathlib import Path
from typing import Any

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


def _latest_first(folder: Path) -> dict[Path, dict[str, Any]]:
    found = []
    for path in folder.glob(f"{_PREFIX}*{_SUFFIX}"):
        with contextlib.suppress(OSError, ValueError):
            found.append((path.stat().st_mtime, path, json.loads(path.read_text())))
    return {path: record for _, path, record in sorted(found, reverse=True)}
