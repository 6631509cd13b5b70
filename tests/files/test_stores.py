"""Folders and a real S3 server, and the segment writer on both."""

import random
import sys
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest

from hostwise._errors import StorageError, UsageError
from hostwise._warc import segments as warc_segments
from hostwise._warc.blobs import FolderBlobs, open_blobs
from hostwise._warc.reader import open_response
from hostwise._warc.segments import MAX_UPLOADS, Segments
from hostwise._warc.writer import WarcWriter, open_warc_writer
from tests.files.children import output_of
from tests.files.samples import capture, checked_records
from tests.support.processes import eventually
from tests.support.s3 import s3_server


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with s3_server(tmp_path_factory.mktemp("s3")) as server:
        yield server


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
    with pytest.raises(StorageError, match="it gave 2"):
        blobs.read("results/a b", 8, 5)
    blobs.delete("results/a b")
    blobs.delete("results/a b")
    with pytest.raises(StorageError, match=r"results/a b: .*(No such file|NoSuchKey)"):
        blobs.read("results/a b", 0, 1)


def test_a_folder_lists_its_blobs_and_no_others(blobs):
    for name in ["items/a/1", "items/a/deep/2", "items/ab/3"]:
        blobs.put(name, b"x")
    assert sorted(blobs.names("items/a")) == ["items/a/1", "items/a/deep/2"]
    assert list(blobs.names("items/none")) == []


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
        from hostwise._warc.segments import Segments
        from hostwise._warc.writer import WarcWriter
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
