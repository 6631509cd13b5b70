"""A WARC file holds one crawl's records, and its name says whose, since when, and in which store."""

import calendar
import os
import re
import time
from typing import NamedTuple

SHARED_STORE = "0000"  # every machine can read it
LONGEST_GROWTH = 86400.0

_TIME = "%Y%m%d%H%M%S"
_NAME = re.compile(r"warc/hostwise-([0-9a-f]{10})-(\d{14})-([0-9a-f]{4})[0-9a-f]{12}(-kept)?\.warc\.gz")


class Owner(NamedTuple):
    """Where a record goes."""

    crawl_id: str
    store: str = SHARED_STORE
    grows_for: float = LONGEST_GROWTH  # seconds, after which its file takes no more


class FileName(NamedTuple):
    crawl_id: str
    store: str
    confirmed_at: float | None  # if its records were copied forward: when the last of them was confirmed


def prefix_of(crawl_id: str) -> str:
    return f"warc/hostwise-{crawl_id}-"


def new_file_name(owner: Owner, *, confirmed_at: float | None = None) -> str:
    """Unique across a fleet whose clocks disagree."""
    moment, kind = time.strftime(_TIME, time.gmtime(confirmed_at)), "-kept" if confirmed_at else ""
    return f"{prefix_of(owner.crawl_id)}{moment}-{owner.store}{os.urandom(6).hex()}{kind}.warc.gz"


def parse_name(name: str) -> FileName | None:
    """None for a file that names no crawl."""
    if not (found := _NAME.fullmatch(name)):
        return None
    return FileName(found[1], found[3], calendar.timegm(time.strptime(found[2], _TIME)) + 1 if found[4] else None)
