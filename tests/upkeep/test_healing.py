"""A lost record is fetched again without being asked."""

import json
import os

import pytest

from hostwise import HostwiseError, Request
from hostwise._archive.blobs import open_blobs
from hostwise._archive.writer import open_warc_writer
from tests.files.samples import capture
from tests.support.fleet import QUICK, finish, hostwise, read_results, write_settings
from tests.support.processes import eventually
from tests.upkeep.conftest import HANDLERS, files_of
from tests.upkeep.test_expiry import validated


def lose_all(fleet, crawl):
    for name in files_of(fleet, crawl):
        if name.startswith("warc/"):
            fleet.state.roots.own.delete(name)


@pytest.fixture
def web(site):
    return site({"*": validated})


@pytest.fixture
def crawl(fleet, web):
    crawl = fleet.crawl()
    crawl.enqueue(web.urls(4))
    finish(crawl)
    lose_all(fleet, crawl)
    return crawl


def assert_healed(crawl, web):
    status = crawl.wait(60)
    assert (status.halts, status.failures) == ([], 0)
    assert sorted(page.text for page in crawl.pages()) == [f"the page of /{number}" for number in range(4)]
    assert sorted(item["text"] for item in crawl.items()) == [f"the page of /{number}" for number in range(4)]
    assert [hit.status for hit in web.hits()] == [200] * 8


def test_a_refresh_sends_no_validators_for_it_and_finds_no_change(crawl, web):
    crawl.refresh()
    assert_healed(crawl, web)
    assert list(crawl.changes()) == []


def test_a_handler_does_not_fail_on_it(crawl, web):
    crawl.reprocess()
    assert_healed(crawl, web)


@pytest.mark.parametrize("format", ["files", "wacz"])
def test_an_export_says_that_it_is_queued(crawl, web, tmp_path, format):
    with pytest.raises(HostwiseError, match="queued to be fetched again"):
        crawl.export(tmp_path / "export", format=format)
    assert_healed(crawl, web)


def test_doctor_names_its_file(fleet, crawl, web):
    def problems():
        return " ".join(found.message for found in fleet.crawler.doctor() if f"crawl {crawl.name} " in found.message)

    assert crawl.result(web.url("/0")).warc.file in problems()
    crawl.refresh()
    crawl.wait(60)
    assert not problems()


def test_a_post_is_not_sent_again_for_it(fleet, web):
    crawl = fleet.crawl(handlers=[])
    result = crawl.submit(Request(web.url("/order"), method="POST")).get(30)
    lose_all(fleet, crawl)
    with pytest.raises(HostwiseError, match="cannot read"):
        crawl.body(result)
    assert (crawl.status().waiting, len(web.hits("/order"))) == (0, 1)


def test_an_answer_is_made_durable_at_once_if_that_is_asked(tmp_path, monkeypatch):
    writer, flushed, fsync = (
        open_warc_writer(open_blobs(str(tmp_path)), rotate_bytes=10**9, software="test"),
        set(),
        os.fsync,
    )
    monkeypatch.setattr(os, "fsync", lambda descriptor: flushed.add(os.fstat(descriptor).st_ino) or fsync(descriptor))
    writer.make_durable(locations := writer.append([capture()]))
    assert flushed >= {(tmp_path / name).stat().st_ino for name in (locations[0].file, "warc")}
    writer.close()


def test_a_posts_answer_is_flushed_before_its_commit(new_fleet, web):
    fleet = new_fleet(dns={"resolver": "tests.upkeep.slow_flush:getaddrinfo"})
    result = fleet.crawl().submit(Request(web.url("/order"), method="POST")).get(60)
    assert int((fleet.folder / "flushed").read_text().split()[-1]) >= result.warc.offset + result.warc.length


def test_the_same_command_fetches_what_a_power_cut_took(web, tmp_path):
    write_settings(tmp_path, QUICK | {"handlers": HANDLERS})
    hostwise("crawl", *(urls := web.urls(30)), cwd=tmp_path)
    [file] = tmp_path.glob("out/warc/*")
    os.truncate(file, read_results(tmp_path / "out")[urls[20]]["warc"]["offset"] + 50)
    assert file.name in hostwise("doctor", cwd=tmp_path, expect=1).stdout

    hostwise("crawl", *urls, cwd=tmp_path)
    assert [hit.path for hit in web.hits()][30:] == [f"/{number}" for number in range(20, 30)]
    assert "Wrote 30" in hostwise("export", "--format", "files", "--to", "pages", cwd=tmp_path).stderr
    assert json.loads(hostwise("status", "--json", cwd=tmp_path).stdout)["failures"] == 0


def test_a_watch_goes_on_when_its_files_are_removed_by_hand(fleet, web):
    crawl = fleet.crawl()
    crawl.watch([url := web.url()], every="200ms")
    eventually(lambda: len(web.hits()) > 1)
    lose_all(fleet, crawl)
    eventually(lambda: [hit.status for hit in web.hits()].count(200) == 2 and web.hits()[-1].status == 304)
    assert (crawl.body(url), [change.kind for change in crawl.changes()]) == (b"the page of /", ["new"])
    crawl.delete()
