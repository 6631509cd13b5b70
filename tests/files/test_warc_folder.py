import contextlib
import errno
import gzip
import itertools
import os
import random
import resource
import shutil
import signal
import subprocess
import sys
import tracemalloc

import pytest

from hostwise._archive.blobs import open_blobs
from hostwise._archive.names import Owner, parse_name
from hostwise._archive.reader import open_response
from hostwise._archive.records import encode_capture, encode_warcinfo
from hostwise._archive.repair import Markers
from hostwise._archive.writer import open_warc_writer, repair_abandoned
from hostwise._errors import StorageError
from hostwise._http.head import Head
from tests.files.children import ROOT, command, output_of
from tests.files.samples import AT, capture, record_types, revisit_of
from tests.support.processes import lowered, running

PAIR = ["request", "response"]


@pytest.fixture
def blobs(tmp_path):
    return open_blobs(str(tmp_path))


@pytest.fixture
def writer(blobs):
    writer = open_warc_writer(blobs, rotate_bytes=20_000, software="hostwise/test")
    yield writer
    writer.close()


def warc_files(folder):
    return sorted((folder / "warc").iterdir())


def test_no_file_is_made_before_the_first_append(writer, tmp_path):
    writer.sync()
    writer.close()
    assert list(tmp_path.iterdir()) == []
    with pytest.raises(StorageError, match="closed"):
        writer.append([capture()])


def test_a_record_reads_back_while_its_file_is_open(writer, blobs):
    body = gzip.compress(b"page")
    fields = (
        b"Content-Encoding: gzip\r\nBad Header: x\r\nX: caf\xe9\r\nx: two\r\n lines\r\nTransfer-Encoding: chunked\r\n"
    )
    location = writer.append([capture(body, fields=fields)])[0]
    writer.confirm([location])
    headers = {
        "content-encoding": "gzip",
        "x": "café, two lines",
        "x-crawler-transfer-encoding": "chunked",
        "content-length": str(len(body)),
    }
    stored = open_response(blobs, location)
    assert (stored.status, stored.headers, [*stored.raw_chunks()], stored.content()) == (200, headers, [body], b"page")


@pytest.mark.parametrize(("not_modified", "status"), [(True, 304), (False, 200)])
def test_a_revisit_reads_back_without_a_body(writer, blobs, not_modified, status):
    response = open_response(blobs, writer.append([capture(revisit=revisit_of(not_modified, AT, capture().digest))])[0])
    assert (response.status, response.content()) == (status, b"")


@pytest.mark.parametrize(("offset", "length"), [(1, -1), (0, -1), (0, 1)])
def test_a_wrong_location_is_a_storage_error(writer, blobs, offset, length):
    at = writer.append([capture()])[0]
    with pytest.raises(StorageError, match=at.file):
        open_response(blobs, at._replace(offset=at.offset + offset, length=at.length + length))


def test_rotated_files_each_start_with_warcinfo_and_pass_warcio_check(writer, blobs, tmp_path):
    bodies = [random.Random(seed).randbytes(seed * 100) for seed in range(100)]
    locations = [
        writer.append([capture(body, fields=b"Transfer-Encoding: chunked\r\nX: caf\xe9\r\n")])[0] for body in bodies
    ]
    for not_modified in (True, False):
        writer.append([capture(revisit=revisit_of(not_modified, AT, capture().digest))])
    writer.close()
    files = warc_files(tmp_path)
    assert len(files) > 15
    assert all(record_types(file)[:2] == ["warcinfo", "request"] for file in files)
    assert [open_response(blobs, location).content() for location in locations] == bodies
    assert subprocess.run([sys.executable, "-m", "warcio.cli", "check", *files]).returncode == 0
    assert list((tmp_path / ".writing").iterdir()) == []


def test_a_full_disk_leaves_whole_records_and_writing_resumes(tmp_path):
    program = """
        from resource import RLIMIT_FSIZE, RLIM_INFINITY, setrlimit
        writer = open_warc_writer(open_blobs(sys.argv[1]), rotate_bytes=10**9, software="test")
        for room in (100, 100, 9000, 9000, 9000, RLIM_INFINITY):
            setrlimit(RLIMIT_FSIZE, (room, RLIM_INFINITY))
            body = os.urandom(5000)
            try:
                print(open_response(open_blobs(sys.argv[1]), writer.append([capture(body)])[0]).content() == body)
            except StorageError as error:
                print(str(error).rpartition(": ")[2])
        writer.close()
    """
    full = os.strerror(errno.EFBIG)
    assert output_of(program, tmp_path).splitlines() == [full, full, "True", full, full, "True"]
    assert [record_types(file) for file in warc_files(tmp_path)] == [["warcinfo", *PAIR * 2]]


def test_records_in_a_file_that_failed_to_sync_are_not_confirmed(writer, monkeypatch):
    def failing_disk(descriptor):
        raise OSError(errno.EIO, "Input/output error")

    doubtful = writer.append([capture()])[0]
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", failing_disk)
        with pytest.raises(StorageError, match="Input/output error"):
            writer.sync()
    with pytest.raises(StorageError, match="lost: Input/output error"):
        writer.confirm([doubtful])
    assert writer.append([capture()])[0].file != doubtful.file


@pytest.mark.parametrize("size", [10, 30_000], ids=["growing", "rotated"])
def test_a_flush_that_finds_no_descriptor_is_made_up_for(writer, tmp_path, monkeypatch, size):
    locations, fsync, flushed = writer.append([capture(random.Random(0).randbytes(size))]), os.fsync, set()
    monkeypatch.setattr(os, "fsync", lambda descriptor: flushed.add(os.fstat(descriptor).st_ino) or fsync(descriptor))
    with pytest.raises(StorageError, match="Too many open files"), lowered(resource.RLIMIT_NOFILE, 0):
        writer.sync()
    writer.sync()
    writer.confirm(locations)
    assert flushed == {(tmp_path / name).stat().st_ino for name in (locations[0].file, "warc", ".writing")}


def test_each_of_many_crawls_has_one_file_and_they_fit_a_few_descriptors(writer, blobs, tmp_path):
    owners = [Owner(f"{number:010x}") for number in range(2000)]
    with lowered(resource.RLIMIT_NOFILE, len(os.listdir("/dev/fd")) + 8):
        for _ in range(2):
            locations = writer.append([capture(owner.crawl_id.encode(), owner=owner) for owner in owners])
    assert len(warc_files(tmp_path)) == len(owners)
    for owner, at in list(zip(owners, locations, strict=True))[::97]:
        assert (parse_name(at.file).crawl_id, open_response(blobs, at).content().decode()) == (owner.crawl_id,) * 2


def test_a_file_that_cannot_get_its_descriptors_leaves_nothing_behind(blobs, tmp_path):
    in_use, refusals = set(os.listdir("/dev/fd")), 0
    for limit in itertools.count():
        writer = open_warc_writer(blobs, rotate_bytes=20_000, software="hostwise/test")
        with contextlib.suppress(StorageError), lowered(resource.RLIMIT_NOFILE, limit):
            writer.append([capture()])
            break
        refusals += 1
        writer.close()
        assert (list(tmp_path.rglob("*.gz")), set(os.listdir("/dev/fd")) - in_use) == ([], set())
    writer.close()
    assert (refusals > 0, set(os.listdir("/dev/fd")) - in_use) == (True, set())


@pytest.mark.parametrize("tamper", [lambda file: shutil.rmtree(file.parents[1]), lambda file: os.truncate(file, 500)])
def test_a_file_that_is_deleted_or_cut_under_the_writer_takes_no_more(writer, blobs, tmp_path, tamper):
    first = writer.append([capture()])[0]
    tamper(tmp_path / first.file)
    second = writer.append([capture()])[0]
    assert (second.file != first.file, open_response(blobs, second).status) == (True, 200)


def test_greenlets_append_and_rotate_while_a_native_thread_syncs(tmp_path):
    program = """
        import gevent
        blobs = open_blobs(sys.argv[1])
        writer = open_warc_writer(blobs, rotate_bytes=30_000, software="test")
        def store(number):
            gevent.sleep(number / 5000)
            at = writer.append([capture(b"%d" % number)])[0]
            writer.confirm([at])
            return open_response(blobs, at).content() == b"%d" % number
        def keep_syncing():
            while not stored:
                writer.sync()
                monkey.get_original("time", "sleep")(0.0005)
        stored = []
        syncing = gevent.get_hub().threadpool.spawn(keep_syncing)
        stored = gevent.joinall([gevent.spawn(store, number) for number in range(2000)])
        syncing.get()
        writer.close()
        print(sum(job.get() for job in stored))
    """
    assert output_of(program, tmp_path, gevent=True) == "2000\n"
    assert sum(record_types(file).count("response") for file in warc_files(tmp_path)) == 2000


def test_repair_spares_a_frozen_writer_and_mends_a_killed_one(blobs, tmp_path):
    program = """
        writer = open_warc_writer(open_blobs(sys.argv[1]), rotate_bytes=10**9, software="test")
        writer.append([capture()])
        writer.sync()
        print(writer.append([capture(os.urandom(100_000))])[0].file, flush=True)
        sys.stdin.read()
    """
    with running(command(program, tmp_path), cwd=ROOT, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        path = tmp_path / process.stdout.readline().decode().strip()
        process.send_signal(signal.SIGSTOP)
        torn = path.read_bytes() + b"".join(encode_capture(capture()))[:-9]
        path.write_bytes(torn)
        repair_abandoned(blobs)
        while_frozen = path.read_bytes()
        process.kill()
        process.communicate()
    assert while_frozen == torn
    repair_abandoned(blobs)
    assert record_types(path) == ["warcinfo", *PAIR * 2]
    assert list((tmp_path / ".writing").iterdir()) == []


@pytest.mark.parametrize("garbage", [b"", b"\0" * 600], ids=["kill", "power cut"])
def test_a_file_torn_anywhere_is_cut_to_whole_captures_or_removed(blobs, tmp_path, garbage):
    path = tmp_path / "warc" / "a.warc.gz"
    path.parent.mkdir()
    one = encode_warcinfo("a.warc.gz", "test") + b"".join(encode_capture(capture()))
    request, response = encode_capture(capture())
    two = one + request + response
    for cut in [*range(0, len(two) - 8, 53), len(one), len(one + request), len(two)]:
        path.write_bytes(two[:cut] + garbage)
        Markers(tmp_path).new(path.name).abandon()
        repair_abandoned(blobs)
        whole = [part for part in (two, one) if (two[:cut] + garbage).startswith(part)]
        assert [file.read_bytes() for file in warc_files(tmp_path)] == whole[:1]


def test_repair_reads_neither_finished_files_nor_what_was_synced(blobs, tmp_path):
    blobs.put("warc/finished.warc.gz", b"unreadable")
    blobs.put("warc/abandoned.warc.gz", b"unreadable, torn")
    marker = Markers(tmp_path).new("abandoned.warc.gz")
    marker.note_synced(10)
    marker.abandon()
    repair_abandoned(blobs)
    assert [file.read_bytes() for file in warc_files(tmp_path)] == [b"unreadable"] * 2


def test_of_two_content_types_the_reader_takes_the_one_that_the_crawler_did(writer, blobs):
    page = capture(fields=b"Content-Type: text/html; charset=utf-8\r\nContent-Type: text/html; charset=latin1\r\n")
    stored = open_response(blobs, writer.append([page])[0])
    assert stored.headers["content-type"] == Head(page.response_head).headers["content-type"]
    assert "," not in stored.headers["content-type"]


def test_small_pages_are_stored_while_a_large_body_is_being_written(tmp_path):
    program = """
        import gevent
        from hostwise._http.spool import Spool
        blobs, gate = open_blobs(sys.argv[1]), monkey.get_original("_thread", "allocate_lock")()
        writer = open_warc_writer(blobs, rotate_bytes=10**9, software="test")
        class SlowDisk(Spool):
            def chunks(self):
                for chunk in super().chunks():
                    yield chunk
                    waiting.append(True)
                    assert gate.acquire(timeout=30), "the event loop stood still"
                    gate.release()
        waiting, large, body = [], capture(), os.urandom(5_000_000)
        large.raw_body = SlowDisk()
        large.raw_body.write(body)
        with gate:
            storing = gevent.spawn(writer.append, [large])
            while not waiting:
                gevent.sleep(0.01)
            writer.confirm(others := writer.append([capture(b"small"), capture(b"medium" * 100_000)]))
            print(*(open_response(blobs, at).content()[:5].decode() for at in others), storing.ready())
        print(open_response(blobs, storing.get()[0]).content() == body)
        writer.close()
    """
    assert output_of(program, tmp_path, gevent=True).split() == ["small", "mediu", "False", "True"]


def test_a_large_body_that_fills_the_disk_leaves_nothing(tmp_path):
    program = """
        from resource import RLIMIT_FSIZE, setrlimit
        large = capture(os.urandom(5_000_000))
        setrlimit(RLIMIT_FSIZE, (3_000_000, 3_000_000))
        try:
            open_warc_writer(open_blobs(sys.argv[1]), rotate_bytes=10**9, software="test").append([large])
        except StorageError as error:
            print(error)
    """
    assert os.strerror(errno.EFBIG) in output_of(program, tmp_path)
    assert [path for path in tmp_path.rglob("*") if path.is_file() and path.suffix != ".lock"] == []


def test_a_large_record_is_written_read_and_repaired_in_little_memory(writer, blobs, tmp_path):
    large = capture(bytes(64 * 2**20))
    tracemalloc.start()
    try:
        at = writer.append([large])[0]
        size = sum(map(len, open_response(blobs, at).chunks()))
        with (tmp_path / at.file).open("ab") as file:
            file.write(b"torn")
        Markers(tmp_path).new(at.file.removeprefix("warc/")).abandon()
        repair_abandoned(blobs)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert (size, (tmp_path / at.file).stat().st_size) == (64 * 2**20, at.offset + at.length)
    assert peak < 8 * 2**20


def test_damage_at_the_end_of_a_large_record_is_a_storage_error(writer, blobs, tmp_path):
    at = writer.append([capture(random.Random(0).randbytes(3_000_000), fields=b"Content-Type: image/png\r\n")])[0]
    with (tmp_path / at.file).open("r+b") as file:
        file.seek(at.offset + at.length - 1000)
        file.write(b"damage")
    response = open_response(blobs, at)
    with pytest.raises(StorageError, match="damaged"):
        response.content()
