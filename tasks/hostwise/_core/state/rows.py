"""The bytes of a request's row, and of its value in the seen set. shared/seen.lua has the Lua side. Pure.

A row is the MessagePack pair [entry, verdict]. A waiting request is stored as the first half of its row, so Lua can
finish it by appending a verdict, and never has to read a record.
"""

import re

from hostwise._model.records import OUTCOME_CODES, Entry, Outcome, Verdict, decode_entry, encode

WAITING, OVERFLOWED, SET_ASIDE = b"W", b"O", b"S"
TICKET_BOOST = 2001  # as in shared/lanes.lua
_PRIORITY = re.compile(rb"-?\d+")
_POINTER = re.compile(rb"(?:[WO]-?\d+)?[FS]([A-Z])(\d+)")
_OUTCOMES = {code.encode(): outcome for outcome, code in OUTCOME_CODES.items()}
_PAIR = b"\x92"

Stored = tuple[Entry, Verdict]


def first_half(entry: Entry) -> bytes:
    return _PAIR + encode(entry)


def half_in(waiting: bytes) -> bytes:
    return waiting[waiting.index(_PAIR) :]


def entry_in(waiting: bytes) -> Entry:
    return decode_entry(waiting[waiting.index(_PAIR) + 1 :])


def is_waiting(stored: bytes | None) -> bool:
    return bool(stored and stored.startswith((WAITING, OVERFLOWED)))


def overflow_file_in(stored: bytes) -> int | None:
    return int(stored.partition(_PAIR)[0].partition(b".")[2]) if stored.startswith(OVERFLOWED) else None


def last_outcome_in(stored: bytes) -> Outcome | None:
    return _OUTCOMES[found[1]] if (found := _POINTER.match(stored)) else None


def row_in(stored: bytes) -> int | None:
    return int(found[2]) if (found := _POINTER.match(stored)) else None


def lane_in(crawl_id: str, waiting: bytes) -> str:
    found = _PRIORITY.match(waiting, 1)
    assert found
    return f"{crawl_id}/{found[0].decode()}"
