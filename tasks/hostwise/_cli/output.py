"""Printing. Whatever came from a server or a file is made printable here."""

import math
import sys
from collections.abc import Callable, Iterable, Sequence
from datetime import UTC, datetime
from itertools import chain, islice
from typing import TypeVar

from hostwise._api.wording import counted
from hostwise._export.rows import json_line
from hostwise._model.receipt import Receipt
from hostwise._model.records import Entry
from hostwise._model.reports import Host, MarkedUrl, Status, clock_time, public_id
from hostwise._settings.units import describe_duration
from hostwise._terminal import printable

_Item = TypeVar("_Item")

_ROWS_MEASURED = 200
_REJECTIONS_SHOWN = 20


def say(*lines: str) -> None:
    for line in lines:
        print(printable(line))


def say_text(pieces: Iterable[str]) -> None:
    """Text of any length, which keeps its lines and tabs."""
    for piece in pieces:
        print("\n".join(printable(line.expandtabs()) for line in piece.replace("\r", "").split("\n")), end="")
    print()


def tell(*lines: str) -> None:
    """Progress and warnings, which must not mix with a command's output."""
    for line in lines:
        # In one write, or another thread's log line could land before the line's end, and spoil a link.
        print(f"{printable(line)}\n", end="", file=sys.stderr, flush=True)


def report(as_json: bool, value: object, *lines: str) -> None:
    if as_json:
        print(json_line(value).decode(), end="")
    else:
        say(*lines)


def report_all(
    as_json: bool, items: Iterable[_Item], headings: Sequence[str], cells: Callable[[_Item], Sequence[object]]
) -> None:
    """A JSON array or a table, streamed."""
    if as_json:
        print("[", end="")
        for index, item in enumerate(items):
            print(",\n" if index else "", json_line(item).decode().rstrip(), sep="", end="")
        print("]")
        return
    rows = ([_cell(value) for value in cells(item)] for item in items)
    head = [list(headings), *islice(rows, _ROWS_MEASURED)]
    if len(head) == 1:
        say("None.")
        return
    widths = [min(60, max(map(len, column))) for column in zip(*head, strict=True)]
    for row in chain(head, rows):
        say("  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip())


def outcomes_line(status: Status) -> str:
    return ", ".join(f"{count:,} {outcome}" for outcome, count in status.outcomes.items()) or "no outcome yet"


def pause_line(host: Host) -> str:
    if host.paused_until is None:
        return f"{host.host} is not paused"
    left = max(1, math.ceil((host.paused_until - datetime.now(UTC)).total_seconds()))
    until = f"{host.paused_until:%H:%M:%S} UTC" if left < 3600 else clock_time(host.paused_until)
    return f"{host.host} is paused until {until} ({describe_duration(left)}): {host.pause_reason}"


def halt_lines(status: Status) -> list[str]:
    lines = [f"Stage {halt.stage} halted on {halt.url}: {halt.error}" for halt in status.halts]
    skipped = "that record" if len(lines) == 1 else "all those records, or that of one --stage,"
    advice = f"After the fix, `hostwise resume` goes on; with --skip, it moves {skipped} to the failures."
    return [*lines, advice] if lines else []


def rejection_lines(receipt: Receipt) -> list[str]:
    """Bad input is always listed in full: unlike a dead URL, it has no result to be found in later."""
    dead = set(receipt.error_urls[_REJECTIONS_SHOWN:])
    lines = [f"rejected {url}: {reason}" for url, reason in receipt.rejected if url not in dead]
    return [*lines, f"rejected {counted(len(dead), 'more dead URL')}"] if dead else lines


def request_cell(mark: MarkedUrl) -> str:
    """With its id, where the URL would name another request."""
    return mark.url if mark.id == public_id(Entry(mark.url)) else f"{mark.method} {mark.url} ({mark.id})"


def _cell(value: object) -> str:
    return "" if value is None else clock_time(value) if isinstance(value, datetime) else str(value)
