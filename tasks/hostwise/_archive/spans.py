"""Read many records back, with one read for those that lie close together."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Protocol, TypeVar

from hostwise._archive.blobs import Readable
from hostwise._archive.members import MAGIC, BadMember, Inflation
from hostwise._archive.reader import StoredResponse, open_response
from hostwise._archive.request_secrets import redacted_request, with_block
from hostwise._errors import DataLost
from hostwise._http.head import lenient_fields

_MOST_BYTES = 4 * 1024 * 1024
_MOST_RECORDS = 64
_USUAL_REQUEST = 2048
_LARGEST_REQUEST = 128 * 1024 * 1024
_REQUEST = re.compile(rb"(WARC/1.1\r\nWARC-Type: request\r\n.*?\r\n\r\n)(.*?\n\r?\n)(.*)\r\n\r\n", re.DOTALL)


class Placed(Protocol):
    @property
    def file(self) -> str: ...
    @property
    def offset(self) -> int: ...
    @property
    def length(self) -> int: ...


_Placed = TypeVar("_Placed", bound=Placed)


class StoredCapture:
    """A response or revisit, and the request record before it."""

    def __init__(self, blobs: Readable, at: Placed) -> None:
        self.response = open_response(blobs, (at.file, at.offset, at.length))
        member, warc_head, head, body = _request_before(blobs, at, self.response.fields["WARC-Record-ID"])
        # Redacted again, since an older file may hold a field that was not yet known to be a secret.
        head, self.request_body = redacted_request(head, body)
        self.request_member = member if self.request_body == body else with_block(warc_head, head + self.request_body)
        self.method = head.partition(b" ")[0].decode("latin-1")
        self.content_type = lenient_fields(head).headers.get("content-type", "")


def spans(ordered: Iterable[_Placed], most_gap: int = _MOST_BYTES) -> Iterator[list[_Placed]]:
    """Group records, which come by file and offset, into those that one read can fetch."""
    span: list[_Placed] = []
    for at in ordered:
        if span and not _can_join(span, at, most_gap):
            yield span
            span = []
        span.append(at)
    if span:
        yield span


def open_span(span: Sequence[Placed], blobs: Readable) -> list[StoredResponse]:
    """The responses alone."""
    window = _Window(blobs, span, span[0].offset)
    return [open_response(window, (at.file, at.offset, at.length)) for at in span]


def read_span(span: Sequence[Placed], blobs: Readable) -> Readable:
    """What each `StoredCapture` of the span is read from. Raises at once if the file is missing or cut short."""
    window = _Window(blobs, span, max(0, span[0].offset - _USUAL_REQUEST))
    window.read(span[0].file, _end(span[-1]) - 1, 1)
    return window


def _can_join(span: Sequence[Placed], at: Placed, most_gap: int) -> bool:
    is_near = at.file == span[0].file and at.offset - _end(span[-1]) <= most_gap
    return is_near and _end(at) - span[0].offset <= _MOST_BYTES and len(span) < _MOST_RECORDS


class _Window:
    """The part of a file from `start` to the span's end, in memory. Of a large record, only its start."""

    def __init__(self, blobs: Readable, span: Sequence[Placed], start: int) -> None:
        self.location, self._blobs, self._start = blobs.location, blobs, start
        self._data = blobs.read(span[0].file, start, min(_end(span[-1]) - start, _MOST_BYTES + _USUAL_REQUEST))

    def read(self, name: str, offset: int, length: int) -> bytes:
        if 0 <= (skip := offset - self._start) <= len(self._data) - length:
            return self._data[skip : skip + length]
        return self._blobs.read(name, offset, length)


def _end(at: Placed) -> int:
    return at.offset + at.length


def _request_before(blobs: Readable, at: Placed, response_id: str) -> tuple[bytes, bytes, bytes, bytes]:
    """Return its member, WARC head, HTTP head and body. Results name only the response, so this searches backwards."""
    reach = _USUAL_REQUEST
    while reach <= _LARGEST_REQUEST:
        before = blobs.read(at.file, max(0, at.offset - reach), min(reach, at.offset))
        start = len(before)
        while (start := before.rfind(MAGIC, 0, start)) >= 0:
            with suppress(BadMember):
                pieces = iter(Inflation([member := before[start:]]))
                # Those bytes may also occur inside a member, or begin a request's own gzipped body.
                is_ours = response_id.encode() in (opening := next(pieces))
                if is_ours and (record := _REQUEST.fullmatch(b"".join([opening, *pieces]))):
                    return member, record[1], record[2], record[3]
        if reach >= at.offset:
            break
        reach *= 16
    raise DataLost(f"the request before offset {at.offset} of {blobs.location}/{at.file} is damaged")
