"""Folders and a real S3 server, and the segment writer on both."""

import base64
import errno
import gzip
import hashlib
import io
import json
import random
import resource
import sys
import threading
import time
import uuid
import zipfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from hostwise import Request
from hostwise._archive import segments as warc_segments
from hostwise._archive.blobs import FolderBlobs, open_blobs
from hostwise._archive.losses import Losses
from hostwise._archive.reader import open_response
from hostwise._archive.segments import MAX_UPLOADS, Segments
from hostwise._archive.writer import WarcWriter, open_warc_writer
from hostwise._errors import DataLost, StorageError, UsageError
from hostwise._export.wacz import write_wacz
from hostwise._model.records import Entry, Verdict
from hostwise._trouble import own_cause
from tests.files.children import output_of
from tests.files.samples import capture, checked_records
from tests.support.fleet import fleet_of
from tests.support.processes import eventually, lowered
from tests.support.s3 import s3_bucket


@pytest.fixture(scope="module")
def server():
    return s3_bucket()


@pytest.fixture
def s3(server, monkeypatch):
    for name, value in server.environment.items():
        monkeypatch.setenv(name, value)
    return open_blobs(f"s3://{server.bucket}/{uuid.uuid4()}/", endpoint=server.endpoint)


@pytest.fixture(params=["folder", "s3"])
def blobs(request, tmp_path):
    return request.getfixturevalue("s3") if request.param == "s3" else open_blobs(str(tmp_path / "new" / "out"))


def test_a_blob_is_replaced_read_by_range_and_deleted(blobs):
    blobs.put("results/a b", b"old")
    blobs.put("results/a b", b"0123456789")
    assert [blobs.read("results/a b", *span) for span in [(0, 10), (3, 2), (3, 0)]] == [b"0123456789", b"34", b""]
    with pytest.raises(DataLost, match="it gave 2"):
        blobs.read("results/a b", 8, 5)
    with pytest.raises(DataLost):
        blobs.read("results/a b", 20, 5)
    blobs.delete("results/a b")
    blobs.delete("results/a b")
    with pytest.raises(DataLost, match=r"results/a b: .*(No such file|NoSuchKey)"):
        blobs.read("results/a b", 0, 1)


def test_a_folder_lists_its_blobs_and_no_others(blobs):
    for name in ["items/a/1", "items/a/deep/2", "items/ab/3"]:
        blobs.put(name, b"x")
    assert sorted([blob.name for blob in blobs.listing("items/a/")]) == ["items/a/1", "items/a/deep/2"]
    assert [blob.name for blob in blobs.listing("items/none/")] == []


def test_no_name_leaves_the_root(blobs):
    for name in ["../x", "a/../../x", "/x", "a//b", "", ".", "a\\..\\x", "a\0"]:
        for operation, arguments in [(blobs.put, [b""]), (blobs.read, [0, 1]), (blobs.delete, [])]:
            with pytest.raises(StorageError, match="not a relative name"):
                operation(name, *arguments)


def test_a_failed_put_keeps_the_old_blob_and_leaves_no_draft(tmp_path):
    program = """
        from resource import RLIMIT_FSIZE, setrlimit
        setrlimit(RLIMIT_FSIZE, (100, 100))
        blobs = open_blobs(sys.argv[1])
        blobs.put("a", b"old")
        try:
            blobs.put("a", b"x" * 200)
        except StorageError as error:
            print(error)
    """
    assert "File too large" in output_of(program, tmp_path)
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"old"]


@pytest.mark.parametrize("location", ["gs://bucket/x", "s3://", "s3://key:secret@bucket/x"])
def test_other_locations_are_refused(location):
    with pytest.raises(UsageError, match="s3://bucket/prefix") as raised:
        open_blobs(location)
    assert "secret" not in str(raised.value)


def test_missing_boto3_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "boto3", None)
    with pytest.raises(StorageError, match=r"hostwise\[s3\]"):
        open_blobs("s3://bucket")


def test_a_wrong_secret_is_named_and_fails_the_confirm(s3, server, monkeypatch):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    writer = open_warc_writer(open_blobs(s3.location, endpoint=server.endpoint), rotate_bytes=10**9, software="test")
    with pytest.raises(StorageError, match="SignatureDoesNotMatch"):
        writer.confirm([writer.append([capture()])[0]])


def test_a_refused_read_is_not_taken_for_lost_data(s3, server, monkeypatch):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    with pytest.raises(StorageError, match="SignatureDoesNotMatch") as refusal:
        open_blobs(s3.location, endpoint=server.endpoint).read("warc/a", 0, 1)
    assert not isinstance(refusal.value, DataLost)


def test_a_confirmed_segment_is_a_whole_warc_file_on_s3(s3):
    writer = open_warc_writer(s3, rotate_bytes=10**9, software="test")
    first, last = writer.append([capture(b"one")])[0], writer.append([capture(b"two")])[0]
    writer.confirm([first])
    records = checked_records(s3.read(last.file, 0, last.offset + last.length))
    assert [record.type for record in records] == ["warcinfo", "request", "response", "request", "response"]
    unconfirmed = writer.append([capture(b"three")])[0]
    writer.close()
    assert open_response(s3, unconfirmed).content() == b"three"


def test_many_greenlets_share_few_uploads(s3, server):
    program = """
        import gevent
        writer = open_warc_writer(open_blobs(sys.argv[1], endpoint=sys.argv[2]), rotate_bytes=10**9, software="test")
        def store(number):
            at = writer.append([capture(b"%d" % number)])[0]
            writer.confirm([at])
            return at
        for job in [gevent.spawn(store, number) for number in range(1000)]:
            print(*job.get())
    """
    lines = [line.split() for line in output_of(program, s3.location, server.endpoint, gevent=True).splitlines()]
    assert len({file for file, _, _ in lines}) <= 50
    for number in range(0, 1000, 37):
        file, offset, length = lines[number]
        assert open_response(s3, (file, int(offset), int(length))).content() == b"%d" % number


def test_a_failed_upload_fails_every_confirm_that_covers_it_and_no_other(tmp_path, monkeypatch):
    monkeypatch.setattr(warc_segments, "_REMEMBERED", 2)
    monkeypatch.setattr(warc_segments, "LINGER", 0)
    writer = WarcWriter(Segments(FolderBlobs(tmp_path), 10**9, "test"), "test")
    (tmp_path / "warc").write_text("in the way")
    lost = [writer.append([capture()])[0] for _ in range(3)]
    for location in lost:
        with pytest.raises(StorageError, match="File exists"):
            writer.confirm([location])
    (tmp_path / "warc").unlink()
    kept = []
    for _ in range(4):  # until the first segments are forgotten
        kept.append(writer.append([capture()])[0])
        writer.confirm(kept)
        with pytest.raises(StorageError):
            writer.confirm([*kept, lost[0]])


def test_an_upload_that_finds_no_descriptor_is_our_own_trouble(s3, server):
    s3.put("first", b"so that boto3 has loaded what it needs")
    unconnected = open_blobs(s3.location, endpoint=server.endpoint)
    writer = open_warc_writer(unconnected, rotate_bytes=10**9, software="test")
    for location in writer.append([capture(), capture()]):
        with pytest.raises(StorageError) as raised, lowered(resource.RLIMIT_NOFILE, 0):
            writer.confirm([location])
        assert own_cause(raised.value) == "this machine is short of resources: too many open files"


def test_appends_wait_while_the_store_is_stalled(tmp_path):
    resume, uploading, appended = threading.Event(), [], []

    class Stalled(FolderBlobs):
        def put(self, name, data):
            uploading.append(name)
            resume.wait()
            super().put(name, data)

    blobs, body = Stalled(tmp_path), random.Random(0).randbytes(2000)
    writer = WarcWriter(Segments(blobs, 1000, "test"), "test")
    with ThreadPoolExecutor(20) as pool:
        try:
            for _ in range(40):
                pool.submit(lambda: appended.append(writer.append([capture(body)])[0]))
            eventually(lambda: len(uploading) >= MAX_UPLOADS)
            assert not resume.wait(0.1)
            assert len(uploading) == MAX_UPLOADS
            assert len(appended) <= MAX_UPLOADS + 1
        finally:
            resume.set()
    writer.confirm(appended)
    assert [open_response(blobs, location).content() for location in appended] == [body] * 40


def test_killing_the_uploader_fails_those_who_wait_for_it(tmp_path):
    program = """
        import gevent, gevent.event
        from hostwise._archive.segments import Segments
        from hostwise._archive.writer import WarcWriter
        class Stalled:
            uploader = gevent.event.AsyncResult()
            def put(self, name, data):
                self.uploader.set(gevent.getcurrent())
                gevent.sleep(100)
        writer = WarcWriter(Segments(Stalled(), 10**9, "test"), "test")
        def confirm(at):
            try:
                writer.confirm([at])
            except StorageError as error:
                print(error)
        jobs = [gevent.spawn(confirm, writer.append([capture()])[0]) for _ in range(3)]
        Stalled.uploader.get().kill()
        gevent.joinall(jobs)
    """
    assert output_of(program, gevent=True) == "the upload was interrupted\n" * 2


def test_bodies_of_every_size_read_back_in_the_order_given(blobs):
    writer = open_warc_writer(blobs, rotate_bytes=10**9, software="test")
    bodies = [random.Random(size).randbytes(size) for size in (10, 17_000_000, 1_500_000, 0, 300_000)]
    writer.confirm(locations := writer.append([capture(body) for body in bodies]))
    writer.close()
    assert [open_response(blobs, at).content() == body for at, body in zip(locations, bodies, strict=True)] == [
        True
    ] * 5
    large = locations[1]
    records = checked_records(blobs.read(large.file, 0, large.offset + large.length))
    assert [record.type for record in records] == ["warcinfo", "request", "response"]


def test_an_upload_that_breaks_off_leaves_no_object_and_no_parts(s3, server):
    def break_off():
        with s3.upload("warc/large") as add_part:
            add_part(b"x" * 6_000_000)
            raise OSError(errno.EIO, "Input/output error")

    with pytest.raises(StorageError, match="Input/output error"):
        break_off()
    assert [blob.name for blob in s3.listing("warc/")] == []
    assert not s3._client.list_multipart_uploads(Bucket=server.bucket).get("Uploads")


def test_every_upload_carries_the_checksum_that_object_lock_requires(s3):
    sent = []
    s3._client.meta.events.register("before-send.s3", lambda request, **_: sent.append(request))
    s3.put("small", b"abc")
    with s3.upload("large") as add_part:
        add_part(b"abc")
    checksums = [request.headers.get("Content-MD5") for request in sent if request.method == "PUT"]
    assert checksums == [base64.b64encode(hashlib.md5(b"abc").digest())] * 2


def test_a_confirm_with_time_to_spare_waits_for_the_upload_of_one_that_has_none(tmp_path):
    writer = WarcWriter(Segments(FolderBlobs(tmp_path), 10**9, "test"), "test")
    first = writer.append([capture()])
    with ThreadPoolExecutor() as pool:
        patient = pool.submit(writer.confirm, first, spare=60)
        time.sleep(3 * warc_segments.LINGER)
        writer.confirm(second := writer.append([capture()]))
        patient.result(30)
    assert first[0].file == second[0].file


def test_a_wacz_file_takes_the_wanted_records_with_their_requests_and_no_others(blobs):
    writer = open_warc_writer(blobs, rotate_bytes=10**9, software="test")
    noise = random.Random(0).randbytes
    # A request that is longer than the first look back, and full of what a gzip member starts with.
    upload = b"".join(gzip.compress(noise(500)) for _ in range(100))
    pages = [capture(b"%d" % number, url=f"https://example.org/{number}") for number in range(150)]
    pages += [capture(noise(9_000_000), url="https://example.org/large"), capture(request_body=upload)]
    writer.confirm(locations := writer.append(pages))
    writer.close()
    wanted = [*range(0, 150, 2), 150, 151]
    results = [(Entry(pages[n].url), Verdict("fetched", at=1.0, warc=tuple(locations[n]))) for n in wanted]

    roots = SimpleNamespace(read=lambda reader: reader(blobs))
    stream = io.BytesIO()
    with Losses() as losses:
        assert write_wacz(results, roots, stream, losses, title="test", reread=None) == len(wanted)

    with zipfile.ZipFile(stream) as package:
        warc, index = package.read("archive/data.warc.gz"), package.read("indexes/index.cdx").splitlines()
    _, *records = checked_records(warc)
    assert [record.type for record in records] == ["request", "response"] * len(wanted)
    assert {record.fields["WARC-Target-URI"] for record in records} == {pages[n].url for n in wanted}
    assert sum(record.block.endswith(upload) for record in records) == 1
    assert (len(index), index) == (len(wanted), sorted(index))
    for line in (json.loads(line.split(b" ", 2)[2]) for line in index):
        (record,) = checked_records(warc[int(line["offset"]) :][: int(line["length"])])
        assert (record.type, record.fields["WARC-Target-URI"]) == ("response", line["url"])


def test_a_polite_crawl_of_one_host_shares_its_uploads(s3, server, site, tmp_path):
    web, storage = site(), {"url": s3.location, "endpoint": server.endpoint}
    with fleet_of(tmp_path, workers=0, storage=storage, politeness={"delay": "250ms"}) as fleet:
        fleet.start_worker("--processes", 1, environment=server.environment)
        results = fleet.run(web.urls(16))
        pages_by_object = Counter(result.warc.file for result in results.values())
        assert max(pages_by_object.values()) == 8
        assert len([blob.name for blob in s3.listing("warc/")]) <= 4

        crawl = fleet.crawl()
        crawl.enqueue(web.urls(100))
        eventually(lambda: len(web.hits()) > 16)
        awaited = crawl.submit(Request(web.url("/awaited"), priority=1)).get(60)
        blob = s3.read(awaited.warc.file, 0, awaited.warc.offset + awaited.warc.length)
        assert checked_records(blob)[-1].fields["WARC-Target-URI"] == awaited.url
        with pytest.raises(StorageError):  # Nothing follows it, so its upload waited for no later page.
            s3.read(awaited.warc.file, len(blob), 1)
