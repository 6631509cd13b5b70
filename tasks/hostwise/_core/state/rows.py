"""The bytes of a request's row, and of its value in the seen set. shared/crawl.lua has the Lua side. Pure.

A row is the MessagePack pair [entry, verdict]. A waiting request is stored as the first half of its row, so Lua can
finish it by appending a verdict, and never has to read a record.
"""

import re

from hostwise._model.records import Entry, Verdict, decode_entry, encode

WAITING, SET_ASIDE = b"W", b"S"
TICKET_BOOST = 2001  # as in shared/lanes.lua
_PRIORITY = re.compile(rb"-?\d+")
_PAIR = b"\x92"

Stored = tuple[Entry, Verdict]


def first_half(entry: Entry) -> bytes:
    return _PAIR + encode(entry)


def half_in(waiting: bytes) -> bytes:
    return waiting[waiting.index(_PAIR) :]


def entry_in(waiting: bytes) -> Entry:
    return decode_entry(waiting[waiting.index(_PAIR) + 1 :])


def is_waiting(stored: bytes | None) -> bool:
    return bool(stored and stored.startswith(WAITING))


def lane_in(crawl_id: str, waiting: bytes) -> str:
    found = _PRIORITY.match(waiting, 1)
    assert found
    return f"{crawl_id}/{found[0].decode()}"
