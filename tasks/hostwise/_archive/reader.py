"""Read stored records back, in bounded memory."""

import contextlib
import re
from collections.abc import Iterator
from itertools import chain

from hostwise._archive.blobs import Readable
from hostwise._archive.members import Inflation
from hostwise._archive.records import ORIGINAL_FIELD, WarcLocation
from hostwise._errors import DataLost
from hostwise._http.codings import content_coding, decoded
from hostwise._http.head import lenient_fields, strict_fields

_END_OF_HEAD = re.compile(rb"\n\r?\n")
_STATUS = re.compile(rb"\S+[ \t]+([0-9]{3})")
_WARC_FIELD = re.compile(r"\n([\w-]+): ([^\r]*)")
_MOST_KEPT = 1024 * 1024  # more than any head
_READ = 4 * 1024 * 1024


class StoredResponse:
    """A response or revisit record. A revisit has no body: that is in the original record."""

    status: int
    headers: dict[str, str]  # by lower-case name, as the crawler saw them
    fields: dict[str, str]  # the WARC record's own

    def __init__(self, blobs: Readable, location: WarcLocation) -> None:
        self.blobs, self.location = blobs, location
        with self._damage():
            record = b""
            for piece in self._record():
                if len(record := record + piece) > _MOST_KEPT:
                    break
            self._read_heads(record)
        # A page is read once. A larger body is streamed for each reader.
        self._body = record[self._start : self._end] if len(record) <= _MOST_KEPT else None

    @property
    def original(self) -> WarcLocation | None:
        """Where a revisit's body was when it was written."""
        words = self.fields.get(ORIGINAL_FIELD, "").split()
        return WarcLocation(words[0], int(words[1]), int(words[2])) if words else None

    def raw_chunks(self) -> Iterator[bytes]:
        """The body as it was sent: de-chunked, still content-encoded."""
        return self._streamed_body() if self._body is None else iter([self._body])

    def chunks(self, limit: int | None = None) -> Iterator[bytes]:
        """The body, decoded as the crawler would. It may raise `CorruptBody` or `BodyOverLimit`."""
        rest = self.raw_chunks()
        first = next(rest, b"")
        coding = content_coding(self.fields.get("WARC-Target-URI", ""), self.headers, first)
        return decoded(chain([first], rest), coding, limit)

    def content(self, limit: int | None = None) -> bytes:
        return b"".join(self.chunks(limit))

    def member_chunks(self) -> Iterator[bytes]:
        """The record's gzip member, as it is stored."""
        file, offset, length = self.location
        for start in range(0, length, _READ):
            yield self.blobs.read(file, offset + start, min(_READ, length - start))

    def _record(self) -> Iterator[bytes]:
        member = Inflation(self.member_chunks())
        yield from member
        if member.length != self.location.length:
            raise ValueError("it is shorter than its result says")

    def _streamed_body(self) -> Iterator[bytes]:
        position = 0
        with self._damage():
            for piece in self._record():
                if chunk := piece[max(0, self._start - position) : max(0, self._end - position)]:
                    yield chunk
                position += len(piece)

    def _read_heads(self, record: bytes) -> None:
        start = record.index(b"\r\n\r\n") + 4
        self.fields = dict(_WARC_FIELD.findall(record[:start].decode("latin-1")))
        if self.fields.get("WARC-Type") not in ("response", "revisit"):
            raise ValueError("it is neither a response nor a revisit")
        self._start = self._end = start + int(self.fields.get("Content-Length", ""))
        if self.fields["WARC-Type"] == "revisit" and not int(self.fields["Content-Length"]):
            self.status, self.headers = 304, {}
            return
        if blank_line := _END_OF_HEAD.search(record, start, self._end):
            self._start = blank_line.end()
        head = record[start : self._start]
        if not (status := _STATUS.match(head)):
            raise ValueError("it has no HTTP status line")
        self.status, self.headers = int(status[1]), (strict_fields(head) or lenient_fields(head)).headers

    @contextlib.contextmanager
    def _damage(self) -> Iterator[None]:
        try:
            yield
        except ValueError as error:
            where = f"offset {self.location.offset} of {self.blobs.location}/{self.location.file}"
            raise DataLost(f"the record at {where} is damaged: {error}") from error


def open_response(blobs: Readable, location: tuple[str, int, int]) -> StoredResponse:
    """Read the heads now, and a large body only when it is asked for. Every failure is a `StorageError`."""
    return StoredResponse(blobs, WarcLocation(*location))
