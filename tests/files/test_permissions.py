"""Other users cannot read the output, and a group can share it."""

import contextlib
import os
import stat
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from hostwise import Crawler
from hostwise._archive.blobs import open_blobs
from tests.support.fleet import ENVIRONMENT, QUICK, hostwise, write_settings
from tests.support.web import Reply


@contextlib.contextmanager
def umask(mask):
    before = os.umask(mask)
    try:
        yield
    finally:
        assert os.umask(before) == mask


def modes(folder):
    return {str(path.relative_to(folder)): stat.S_IMODE(path.stat().st_mode) for path in folder.rglob("*")}


def test_nothing_that_a_crawl_writes_is_open_to_others(tmp_path, site):
    web = site({"/large": Reply(body=b"x" * 500_000)})
    write_settings(tmp_path, QUICK | {"handlers": {"h": "tests.files.handlers:one_item"}})
    hostwise("crawl", web.url(), web.url("/large"), "--out", "new/out", cwd=tmp_path, umask=0)
    with umask(0), Crawler.local(tmp_path / "new/out", processes=0) as crawler:
        crawler.crawl().compact()
        for format in ("csv", "files", "wacz"):
            crawler.crawl().export(tmp_path / "new" / format, format=format)
    found = modes(tmp_path / "new")
    made = {"warc", "results", "items", ".spool", ".writing", "results.jsonl", "hostwise.log", "state"}
    assert set(os.listdir(tmp_path / "new/out")) == made
    assert {mode for name, mode in found.items() if not name.startswith("out/state")} == {0o640, 0o750}
    assert found["out/state"] == 0o700


def test_an_open_folder_is_closed_but_not_the_users_own_files(tmp_path):
    ours = ["warc/hostwise-1-a.warc.gz", "items/0123456789/h/a.jsonl.gz", "results/0123456789/a.bin", "hostwise.log"]
    with umask(0o022):
        for folder, names in {"plain": ours, "mixed": [*ours, "results/mine.txt"]}.items():
            for path in (tmp_path / folder / name for name in names):
                path.parent.mkdir(parents=True, exist_ok=True)
                path.touch()
            Crawler.local(tmp_path / folder, processes=0).close()
    still_open = {name for name, mode in modes(tmp_path).items() if mode & 0o007}
    assert still_open == {"mixed", "mixed/results", "mixed/results/mine.txt"}


@pytest.mark.parametrize(
    ("parent", "mask", "folder", "file"),
    [
        (0o755, 0o077, 0o700, 0o600),
        (0o1777, 0, 0o750, 0o640),
        (0o770, 0o022, 0o770, 0o660),
        (0o775, 0o077, 0o700, 0o600),
    ]
    + [(0o2770, mask, 0o2770, 0o660) for mask in (0, 0o022, 0o077)],
)
def test_the_group_writes_only_in_a_folder_that_is_set_up_for_it(tmp_path, parent, mask, folder, file):
    tmp_path.chmod(parent)
    with umask(mask):
        open_blobs(str(tmp_path)).put("a/b/c", b"data")
    found = modes(tmp_path)
    assert found.pop("a/b/c") == file
    assert {mode & 0o777 for mode in found.values()} == {folder & 0o777}


AS_A_USER = """
import os, sys
from hostwise._archive.blobs import open_blobs
from hostwise._archive.writer import open_warc_writer, repair_abandoned
from tests.files.samples import capture

os.setgroups([54321]), os.setgid(int(sys.argv[2])), os.setuid(int(sys.argv[2]))
repair_abandoned(blobs := open_blobs(sys.argv[1]))
assert not list([blob.name for blob in blobs.listing(".writing/")])
for name in [*[blob.name for blob in blobs.listing("warc/")], *[blob.name for blob in blobs.listing("items/")]]:
    blobs.read(name, 0, 1)
blobs.put(f"items/crawl/{sys.argv[2]}", b"data")
open_warc_writer(blobs, rotate_bytes=10**9, software="test").append([capture()])
os._exit(0)
"""


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can run processes as other users")
def test_two_users_of_a_group_read_write_and_repair_one_folder():
    with tempfile.TemporaryDirectory() as shared:
        os.chown(shared, -1, 54321)
        Path(shared).chmod(0o2770)
        for user in ("54322", "54323"):
            subprocess.run([sys.executable, "-c", AS_A_USER, shared, user], env=ENVIRONMENT, umask=0o077, check=True)
        assert {path.stat().st_uid for path in Path(shared).glob("warc/*")} == {54322, 54323}
