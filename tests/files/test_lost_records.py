"""A WARC file that is gone or damaged costs its own pages and no others, and never passes for success."""

import json
import random
import zipfile

import pytest

from hostwise import HostwiseError
from tests.files.replay import run_tool
from tests.support.fleet import finish, fleet_of
from tests.support.web import Reply, Site

NOISE = random.Random(0).randbytes(5_000_000)  # large enough for a WARC file of its own
WHOLE = ["/1.html", "/3.html", "/4.html"]
LOST = ["/2.html", "/5.html", "/deleted.html"]


@pytest.fixture(scope="module")
def damaged(tmp_path_factory):
    """A crawl with a spoilt record between whole ones, a file that is cut short, and one that is deleted."""
    routes = {f"/{number}.html": Reply(body=f"<p>page {number}") for number in range(1, 6)}
    web = Site(routes | {"/deleted.html": Reply(body=NOISE)})
    with fleet_of(tmp_path_factory.mktemp("fleet")) as fleet:
        crawl = fleet.crawl()
        for path in web.routes:
            crawl.enqueue([web.url(path)])
            results = finish(crawl)
        web.close()
        crawl.pause()  # or the lost pages would be fetched again
        spoilt, last, deleted = (results[web.url(path)].warc for path in LOST)
        with (fleet.out / spoilt.file).open("r+b") as file:
            file.seek(spoilt.offset + 30)
            file.write(bytes(20))
            file.truncate(last.offset + last.length - 10)
        (fleet.out / deleted.file).unlink()
        yield fleet, crawl, web


@pytest.mark.parametrize(("format", "suffix"), [("files", ""), ("markdown", ".md")])
def test_a_folder_gets_every_page_that_can_be_read(damaged, tmp_path, format, suffix):
    fleet, crawl, web = damaged
    done = fleet.cli("export", "--format", format, "--to", tmp_path, "--name", crawl.name, expect=1)
    assert sorted(path.name for path in tmp_path.rglob("*") if path.is_file()) == [p[1:] + suffix for p in WHOLE]
    assert all(f"{web.url(path)} is left out" in done.stderr for path in LOST)
    assert "all but 3" in done.stderr.splitlines()[-1]


def test_a_wacz_file_gets_every_record_that_can_be_read(damaged, tmp_path):
    _, crawl, web = damaged
    with pytest.raises(HostwiseError, match="all but 3"):
        crawl.export(wacz := tmp_path / "crawl.wacz", format="wacz")
    assert "Validation succeeded" in run_tool("wacz", "validate", "-f", wacz)
    with zipfile.ZipFile(wacz) as package:
        _, *pages = map(json.loads, package.read("pages/pages.jsonl").splitlines())
    assert [page["url"] for page in pages] == [web.url(path) for path in WHOLE]


def test_pages_gives_every_page_that_can_be_read(damaged):
    _, crawl, web = damaged
    pages = []
    with pytest.raises(HostwiseError, match="all but 3"):
        pages += crawl.pages()
    assert sorted(page.url for page in pages) == [web.url(path) for path in WHOLE]


def test_a_folder_that_cannot_be_written_ends_the_export_at_once(damaged, tmp_path):
    _, crawl, _ = damaged
    (tmp_path / "file").touch()
    with pytest.raises(HostwiseError, match=r"^cannot write"):
        crawl.export(tmp_path / "file" / "folder", format="files")
