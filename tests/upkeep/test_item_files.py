"""Small files of items are merged."""

import pytest

from hostwise import HostwiseError
from hostwise._handlers import merging
from tests.support.processes import eventually
from tests.support.web import Reply
from tests.upkeep.conftest import files_of


def item_files(fleet, crawl):
    return sorted(name for name in files_of(fleet, crawl) if name.startswith("items/"))


def fetch_singly(crawl, urls):
    for url in urls:
        crawl.submit(url, max_age=0).get(30)
        eventually(lambda: not crawl.status().handling, step=0.005)


def texts(crawl):
    return sorted(item["text"] for item in crawl.items())


@pytest.fixture
def echoing(site):
    return site({"*": lambda hit: Reply(body=hit.path)})


def test_workers_merge_them_under_an_open_reader(fleet, echoing):
    crawl = fleet.crawl()
    fetch_singly(crawl, echoing.urls(12))
    first = next(items := crawl.items())
    eventually(lambda: len(item_files(fleet, crawl)) <= 5)
    assert sorted(item["text"] for item in [first, *items]) == texts(crawl) == sorted(f"/{n}" for n in range(12))


def test_compact_leaves_out_what_was_replaced_even_in_a_full_file(fleet, echoing, monkeypatch):
    monkeypatch.setattr(merging, "_FULL_PAGES", 2)
    crawl = fleet.crawl()
    fetch_singly(crawl, echoing.urls(4))
    crawl.compact()
    before, echoing.routes["/1"] = item_files(fleet, crawl), Reply(body="new")
    fetch_singly(crawl, [echoing.url("/1")])
    crawl.compact()
    assert (len(before), len(set(before) & set(item_files(fleet, crawl)))) == (2, 1)
    assert texts(crawl) == ["/0", "/2", "/3", "new"]


def test_a_merge_that_another_has_overtaken_changes_nothing(fleet, echoing, monkeypatch):
    crawl, write = fleet.crawl(), merging.ItemStore.write
    fetch_singly(crawl, echoing.urls(3))

    def write_and_be_overtaken(*arguments):
        monkeypatch.undo()
        stem = write(*arguments)
        crawl.compact()
        return stem

    monkeypatch.setattr(merging.ItemStore, "write", write_and_be_overtaken)
    assert not merging.Merge(fleet.state, crawl.id).run(takes_all_small=True)
    fleet.state.files.delete_discarded(waits=True)
    assert (texts(crawl), len(item_files(fleet, crawl))) == (["/0", "/1", "/2"], 1)


def test_a_damaged_file_costs_only_its_own_items_and_says_so(fleet, echoing, tmp_path):
    crawl = fleet.crawl()
    fetch_singly(crawl, echoing.urls(4))
    damaged = item_files(fleet, crawl)[1]
    fleet.state.roots.own.put(damaged, bytes(files_of(fleet, crawl)[damaged]))
    crawl.compact()
    items = []
    with pytest.raises(HostwiseError, match=f"all but 1 of the files of items.*{damaged} is damaged"):
        items += crawl.items()
    with pytest.raises(HostwiseError, match="is damaged"):
        crawl.export(tmp_path / "items.jsonl", items=True)
    assert len(items) == len((tmp_path / "items.jsonl").read_text().splitlines()) == 3
    crawl.reprocess()
    crawl.wait(30)
    crawl.compact()
    assert (len(texts(crawl)), len(item_files(fleet, crawl))) == (4, 1)
