"""A state touches only its own files, wherever it has been copied or moved."""

import contextlib
import os
import shutil
from types import SimpleNamespace

import pytest

from hostwise import Crawler, StorageError
from hostwise._archive.blobs import open_blobs
from hostwise._core.state.keys import crawl_folders
from hostwise._core.state.roots import RootKeys
from hostwise._model.records import Entry
from hostwise._render.renderings import Rendering, Renderings
from tests.support.fleet import ENVIRONMENT, QUICK, hostwise, write_settings
from tests.support.redis_server import redis_server
from tests.support.s3 import s3_bucket
from tests.support.web import sites

PAGE = Entry("http://example.test/")


def files(out):
    return {
        str(path.relative_to(out)) for name in crawl_folders() for path in (out / name).rglob("*") if path.is_file()
    }


def state_of(crawler):
    return crawler._deployment.state


def render(crawler, name="default"):
    """Store a render of the page, in place of the last. Returns its record."""
    crawler.crawl(name)
    renderings, crawl_id = Renderings(state_of(crawler)), state_of(crawler).crawls.find(name).id
    document, _ = renderings.write_files(crawl_id, b"<p>", None)
    renderings.save(crawl_id, PAGE, rendering := Rendering(1, "digest", 1, "asked", document))
    return rendering


def local(out, **settings):
    return Crawler.local(out, processes=0, **settings)


@pytest.fixture(scope="module")
def crawled(tmp_path_factory):
    folder = tmp_path_factory.mktemp("crawled")
    write_settings(folder, QUICK | {"handlers": {"h": "tests.files.handlers:one_item"}})
    with sites() as site:
        hostwise("crawl", site({}).url(), "--out", "out", cwd=folder)
    with local(folder / "out") as crawler:
        assert crawler.crawl().compact() == 1
    return folder / "out"


@pytest.fixture
def original(crawled, tmp_path):
    with local(shutil.copytree(crawled, tmp_path / "original")) as crawler:
        render(crawler)
    assert len(files(tmp_path / "original")) == 3
    return tmp_path / "original"


@pytest.mark.parametrize("knows_its_home", [True, False])
def test_a_copy_neither_reads_nor_deletes_the_originals_files(original, tmp_path, knows_its_home):
    if not knows_its_home:
        with local(original) as crawler:
            keys = RootKeys(database := state_of(crawler).database)
            database.redis.delete(keys.home, keys.servers)
    before, copy = files(original), shutil.copytree(original, tmp_path / "copy")
    shutil.rmtree(copy / "items")
    with local(copy) as crawler:
        with pytest.raises(StorageError, match="copy/items"):
            list(crawler.crawl().items())
        with Crawler(redis=crawler._deployment.server.url, out=tmp_path / "nowhere") as guest:
            assert len(list(guest.crawl().results())) == 1
            guest.crawl().delete()
    assert (files(original), files(copy)) == (before, set())


def test_a_moved_folder_works_and_leaves_a_backup_in_its_old_place_alone(original, tmp_path):
    before, moved = files(original), original.rename(tmp_path / "moved")
    shutil.copytree(moved, original)
    with local(moved) as crawler:
        assert len(list(crawler.crawl().items())) == 1
        crawler.crawl().delete()
    assert (files(original), files(moved)) == (before, set())


def test_a_copy_that_takes_the_originals_place_owns_it(original, tmp_path):
    local(shutil.copytree(original, tmp_path / "copy")).close()
    shutil.rmtree(original)
    with local((tmp_path / "copy").rename(original)) as crawler:
        crawler.crawl().delete()
    assert files(original) == set()


def test_a_copy_made_of_hard_links_has_a_state_of_its_own(original, tmp_path):
    with local(shutil.copytree(original, tmp_path / "copy", copy_function=os.link)) as crawler:
        crawler.crawl().delete()
    with local(original) as crawler:
        assert len(list(crawler.crawl().items())) == 1


def test_a_copy_does_not_delete_through_a_link(original, tmp_path):
    (original / "items").symlink_to((original / "items").rename(tmp_path / "disk"))
    with local(shutil.copytree(original, tmp_path / "copy", symlinks=True)) as crawler:
        crawler.crawl().delete()
    assert len(files(original)) == 3


@pytest.fixture(scope="module")
def server():
    return s3_bucket()


@pytest.fixture
def store(server, tmp_path, monkeypatch):
    for name, value in server.environment.items():
        monkeypatch.setenv(name, value)
    blobs = open_blobs(f"s3://{server.bucket}/{tmp_path.name}", endpoint=server.endpoint)
    return SimpleNamespace(
        location=blobs.location,
        endpoint=server.endpoint,
        environment=server.environment,
        files=lambda: {name for folder in crawl_folders() for name, _, _ in blobs.listing(f"{folder}/")},
    )


def test_in_a_store_that_it_shares_a_copy_deletes_only_its_own_crawls(tmp_path, caplog, store):
    storage = {"url": store.location, "endpoint": store.endpoint}
    with local(tmp_path / "original", storage=storage) as crawler:
        render(crawler)
        crawl_id = state_of(crawler).crawls.find("default").id
        state_of(crawler).roots.own.put(f"items/{crawl_id}/h/unknown-1.jsonl.gz", b"x")
    before = store.files()
    with local(shutil.copytree(tmp_path / "original", tmp_path / "copy"), storage=storage) as crawler:
        added = render(crawler).document[0]
        render(crawler, "new")
        state_of(crawler).roots.own.put(f"results/{state_of(crawler).crawls.find('new').id}/0-0-a.bin", b"x")
        crawler.crawl().compact()
        crawler.crawl().delete()
        crawler.crawl("new").delete()
    assert store.files() == before | {added}
    assert "belong to the state that this is a copy of" in caplog.text

    # A move to another disk is a copy whose original is gone.
    shutil.copytree(tmp_path / "original", tmp_path / "moved")
    shutil.rmtree(tmp_path / "original")
    with local(tmp_path / "moved", storage=storage) as crawler:
        crawler.crawl().delete()
    assert store.files() == set()


def test_a_copy_that_knows_no_home_leaves_the_originals_store_alone(tmp_path, site, store):
    storage = {"url": store.location, "endpoint": store.endpoint}
    write_settings(tmp_path, QUICK | {"storage": storage})
    hostwise("crawl", site({}).url(), "--out", "original", cwd=tmp_path, env=ENVIRONMENT | store.environment)
    with local(tmp_path / "original", storage=storage) as crawler:
        assert crawler.crawl().compact() == 1
        keys = RootKeys(database := state_of(crawler).database)
        database.redis.delete(keys.home, keys.servers)
    next((tmp_path / "original/state").glob("last-run?*.json")).rename(tmp_path / "original/state/last-run.json")
    for out, files_left in [(shutil.copytree(tmp_path / "original", tmp_path / "copy"), 1), (tmp_path / "original", 0)]:
        with local(out, storage=storage) as crawler:
            crawler.crawl().delete()
        assert len(store.files()) == files_left


def test_a_fleet_reads_and_deletes_in_each_machines_folder_after_a_restart(redis, tmp_path):
    with Crawler(redis=redis.url, out=tmp_path / "a") as one, Crawler(redis=redis.url, out=tmp_path / "b") as other:
        rendering = render(one)
        render(other)
    redis.client.save()
    redis.stop()
    redis.start()
    with Crawler(redis=redis.url, out=tmp_path / "b") as other:
        assert Renderings(state_of(other))._document(rendering) == b"<p>"
        other.crawl().delete()
    assert files(tmp_path / "a") == files(tmp_path / "b") == set()


@pytest.mark.parametrize("at_the_same_address", [False, True])
def test_a_copied_dump_beside_a_copied_folder_leaves_the_original_alone(redis, tmp_path, at_the_same_address):
    with Crawler(redis=redis.url, out=tmp_path / "original") as crawler:
        rendering = render(crawler)
        render(crawler, "second")
    redis.client.save()
    before, copy = files(tmp_path / "original"), shutil.copytree(tmp_path / "original", tmp_path / "copy")
    (copy / rendering.document[0]).unlink()
    with contextlib.ExitStack() as stack:
        if at_the_same_address:
            redis.stop()
            redis.start()
        else:
            redis = stack.enter_context(redis_server(shutil.copytree(tmp_path / "redis", tmp_path / "dump")))
        crawler = stack.enter_context(Crawler(redis=redis.url, out=copy))
        with pytest.raises(StorageError, match="is a copy of it"):
            Renderings(state_of(crawler))._document(rendering)
        crawler.crawl("second").delete()
        if not at_the_same_address:
            stack.enter_context(Crawler(redis=redis.url, out=tmp_path / "nowhere")).crawl().delete()
    assert (files(tmp_path / "original"), files(copy)) == (before, set())
