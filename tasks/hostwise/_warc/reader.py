"""Read one stored response back."""

import re
from dataclasses import dataclass

from isal import isal_zlib

from hostwise._errors import StorageError
from hostwise._warc.blobs import Blobs
from hostwise._warc.http_heads import parse_fields
from hostwise._warc.records import GZIP, BadGzip, WarcLocation

_END_OF_HEAD = re.compile(rb"\n\r?\n")
_STATUS = re.compile(r"\S+\s+([0-9]{3})")


@dataclass(frozen=True, slots=True)
class StoredResponse:
    status: int
    headers: dict[str, str]  # lower-case names; values read as Latin-1, and joined with commas if repeated
    raw_body: bytes  # still content-encoded; empty in a revisit, whose body is in the original record


def read_response(blobs: Blobs, location: WarcLocation) -> StoredResponse:
    file, offset, length = location
    try:
        return _parse(isal_zlib.decompress(blobs.read(file, offset, length), GZIP))
    except (BadGzip, ValueError) as error:
        raise StorageError(f"the record at offset {offset} of {blobs.location}/{file} is damaged: {error}") from error


def _parse(record: bytes) -> StoredResponse:
    start = record.index(b"\r\n\r\n") + 4
    _, fields = parse_fields(record[:start])
    if fields.get("warc-type") not in ("response", "revisit"):
        raise ValueError("it is neither a response nor a revisit")
    end = start + int(fields.get("content-length", ""))
    if fields.get("warc-profile", "").endswith("/server-not-modified"):
        return StoredResponse(304, {}, b"")
    blank_line = _END_OF_HEAD.search(record, start, end)
    body_start = blank_line.end() if blank_line else end
    status_line, headers = parse_fields(record[start:body_start])
    if not (status := _STATUS.match(status_line)):
        raise ValueError("it has no HTTP status line")
    return StoredResponse(int(status[1]), headers, record[body_start:end])
