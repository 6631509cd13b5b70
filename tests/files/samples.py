"""Captures to store, and a reading of WARC files that owes nothing to our own reader."""

import gzip
import io
from dataclasses import dataclass

from warcio.archiveiterator import ArchiveIterator

from hostwise._archive.names import Owner
from hostwise._archive.records import NOT_MODIFIED, SAME_DIGEST, Capture, Revisit, payload_digest
from hostwise._http.spool import Spool

REQUEST = b"GET / HTTP/1.1\r\nHost: example.org\r\n\r\n"
OWNER = Owner("0123456789")
AT = 1_700_000_000.25


def revisit_of(not_modified, at=AT, digest=None):
    return Revisit(NOT_MODIFIED if not_modified else SAME_DIGEST, at, digest or capture().digest, ("warc/a", 0, 1))


def capture(body=b"<p>hello</p>", *, fields=None, **changes):
    fields = b"Content-Length: %d\r\n" % len(body) if fields is None else fields
    spool = Spool()
    spool.write(body)
    values = {
        "owner": OWNER,
        "url": "https://example.org/",
        "at": AT,
        "request_head": REQUEST,
        "response_head": b"HTTP/1.1 200 OK\r\n" + fields + b"\r\n",
        "raw_body": spool,
        "address": "192.0.2.1",
        "digest": payload_digest(spool),
    }
    return Capture(**values | changes)


@dataclass
class Record:
    fields: dict
    block: bytes

    @property
    def type(self):
        return self.fields["WARC-Type"]


def checked_records(data):
    """Every record, once warcio has verified its digests and gzip its checksum."""
    gzip.decompress(data)
    for record in ArchiveIterator(io.BytesIO(data), check_digests="raise"):
        record.raw_stream.read()
        assert record.digest_checker.passed or record.rec_type == "revisit", record.digest_checker.problems
    records = ArchiveIterator(io.BytesIO(data), no_record_parse=True)
    return [Record(dict(record.rec_headers.headers), record.raw_stream.read()) for record in records]


def record_types(path):
    return [record.type for record in checked_records(path.read_bytes())]
