"""A request has one row, whatever happens to its crawl while it is read. Real workers, and pages that keep changing."""

import contextlib
import io
import itertools
import json

import pytest
from celery import Celery

from hostwise import HostwiseError
from tests.crawling.user_code import notes
from tests.state.driver import Driver, interrupt_reading, read_in_small_steps, stored_under
from tests.support.fleet import finish, fleet_of
from tests.support.processes import eventually
from tests.support.web import Reply

PAGES, PATIENCE = 12, 25


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    handlers = {"steered": "tests.state.handlers:steered"}
    with fleet_of(tmp_path_factory.mktemp("fleet"), partitions=2, handlers=handlers) as fleet:
        yield fleet


@pytest.fixture(autouse=True)
def small_steps(monkeypatch):
    read_in_small_steps(monkeypatch)


@pytest.fixture
def web(site):
    numbers = itertools.count(10_000)
    web = site({"*": lambda hit: Reply(body=str(next(numbers)))})
    web.pages = sorted(web.urls(PAGES))
    return web


@pytest.fixture
def crawl(fleet):
    crawl = fleet.crawl()
    yield crawl
    (fleet.folder / f"stuck-{crawl.name}").unlink(missing_ok=True)
    fleet.crawler.crawl(crawl.name).delete()


def fetch_singly(crawl, urls):
    """So that each page's items have a file of their own."""
    for url in urls:
        crawl.submit(url, max_age=0).get(PATIENCE)
        eventually(lambda: not crawl.status().handling, PATIENCE, step=0.01)


def fetch_twice_into_files(crawl, web):
    crawl.enqueue(web.pages)
    finish(crawl)
    assert crawl.compact() == PAGES
    refresh_and_compact(crawl, web)


def visits(web):
    """How often the page with the fewest was requested."""
    return min(len(web.hits(f"/{number}")) for number in range(PAGES))


def refresh(crawl, web):
    assert crawl.refresh() == PAGES
    crawl.wait(PATIENCE)


def refresh_and_compact(crawl, web):
    refresh(crawl, web)
    crawl.compact()


def watch(crawl, web):
    crawl.watch(web.pages, every="100ms")
    eventually(lambda: visits(web) >= 4, PATIENCE)


def exported(crawl, **options):
    count = crawl.export(stream := io.BytesIO(), **options)
    rows = [json.loads(line) for line in stream.getvalue().splitlines()]
    assert count == len(rows)
    return rows


READERS = {
    "results": lambda crawl: [result.url for result in crawl.results()],
    "pages": lambda crawl: [page.url for page in crawl.pages()],
    "items": lambda crawl: [item["_url"] for item in crawl.items()],
    "export": lambda crawl: [row["url"] for row in exported(crawl)],
    "export of items": lambda crawl: [row["_url"] for row in exported(crawl, items=True)],
}


@pytest.mark.parametrize("meanwhile", [refresh, refresh_and_compact, watch])
@pytest.mark.parametrize("reader", ["results", "pages", "export"])
def test_a_slow_reader_gets_each_url_once(crawl, web, monkeypatch, reader, meanwhile):
    fetch_twice_into_files(crawl, web)
    interruptions = interrupt_reading(monkeypatch, lambda: meanwhile(crawl, web))
    assert sorted(READERS[reader](crawl)) == web.pages
    assert interruptions


@pytest.mark.parametrize("meanwhile", [refresh, watch])
def test_reprocess_leaves_no_page_with_the_old_items(fleet, crawl, web, monkeypatch, meanwhile):
    web.routes["*"] = Reply(body="the same")  # so no visit gives the handler a page
    fetch_twice_into_files(crawl, web)
    (fleet.folder / f"mended-{crawl.name}").touch()
    interruptions = interrupt_reading(monkeypatch, lambda: meanwhile(crawl, web))
    assert crawl.reprocess() == PAGES
    assert interruptions
    crawl.unwatch(web.pages)
    crawl.wait(PATIENCE)
    assert [item["is_mended"] for item in crawl.items()] == [True] * PAGES


@pytest.mark.parametrize("is_in_files", [False, True])
@pytest.mark.parametrize("reader", ["results", "pages", "changes"])
def test_a_reader_whose_crawl_is_deleted_says_so(crawl, web, reader, is_in_files):
    crawl.watch(web.pages, every="1h")
    finish(crawl)
    if is_in_files:
        crawl.compact()
    next(rows := getattr(crawl, reader)())
    crawl.delete()
    with pytest.raises(HostwiseError, match="has been deleted"):
        list(rows)


@pytest.mark.parametrize("reader", ["items", "export of items", "export"])
def test_a_reader_whose_files_are_deleted_with_the_crawl_says_so(crawl, web, monkeypatch, reader):
    fetch_singly(crawl, web.pages[:3])
    if "items" not in reader:  # it would merge them into one file
        crawl.compact()
    interrupt_reading(monkeypatch, crawl.delete)
    with pytest.raises(HostwiseError, match="has been deleted"):
        READERS[reader](crawl)


def test_items_go_on_when_their_files_are_compacted_away(crawl, web):
    fetch_singly(crawl, urls := web.pages[:4])
    first = next(items := crawl.items())
    fetch_singly(crawl, urls)
    crawl.compact()
    assert sorted(item["_url"] for item in [first, *items]) == urls


def test_a_standing_crawl_whose_results_move_to_files_stays_flat(new_fleet, web):
    fleet = new_fleet(partitions=2, storage={"shared": True, "results_in_redis": 4})
    crawl = fleet.crawl(change_history=4)
    stored, sizes = stored_under(fleet, crawl), []
    crawl.watch(web.pages, every="1h")
    for _ in range(12):
        finish(crawl)
        crawl.compact()
        keys, files = stored()
        in_redis = sum(fleet.redis.client.memory_usage(key, samples=0) or 0 for key in keys)
        discarded = fleet.state.files.discarded()
        sizes.append((in_redis, sum(f.stat().st_size for f in files if str(f.relative_to(fleet.out)) not in discarded)))
        crawl.refresh()
    # The smallest of the last three, because the worker may have moved results in one, and not yet deleted a file.
    for second, *later in zip(sizes[1], *sizes[-3:], strict=True):
        assert 0 < min(later) < 1.25 * second, sizes


def test_a_slow_handler_holds_back_the_visits_and_gets_every_version(fleet, crawl, web, site):
    (stuck := fleet.folder / f"stuck-{crawl.name}").touch()
    crawl.watch(web.pages, every="100ms")
    eventually(lambda: crawl.status().handling >= PAGES, PATIENCE)
    other, clock = fleet.crawl(handlers=[]), site()
    other.watch([clock.url()], every="100ms")
    eventually(lambda: len(clock.hits()) >= 5, PATIENCE)
    other.delete()
    assert (crawl.status().handling, len(web.hits())) == (PAGES, PAGES)

    def has_gone_on():
        assert crawl.status().handling <= PAGES
        return visits(web) >= 3

    stuck.unlink()
    eventually(has_gone_on, PATIENCE)
    crawl.unwatch(web.pages)
    crawl.wait(PATIENCE)
    handled = {int(call["text"]) for call in notes(fleet.folder, f"handled-{crawl.name}")}
    assert handled == set(range(10_000, 10_000 + len(web.hits())))


def test_a_halted_handler_does_not_stop_the_visits(fleet, crawl, web):
    (broken := fleet.folder / f"broken-{crawl.name}").touch()
    crawl.watch(web.pages, every="100ms")
    eventually(lambda: crawl.status().halts, PATIENCE)
    so_far = visits(web)
    eventually(lambda: visits(web) >= so_far + 3, PATIENCE)
    crawl.unwatch(web.pages)
    broken.unlink()
    crawl.resume()
    crawl.wait(PATIENCE)
    assert {item["_url"]: item["text"] for item in crawl.items()} == {u: crawl.body(u).decode() for u in web.pages}


@contextlib.contextmanager
def reporting(fleet):
    """Yields a crawl, and a function that waits for the next status that its `on_finished` is sent."""
    with Celery(broker=fleet.redis.url, set_as_current=False) as app, app.connection() as connection:
        crawl = fleet.crawl(on_finished=app.signature("report", queue="reports"))
        with connection.SimpleQueue("reports", no_ack=True) as queue:
            yield crawl, lambda: queue.get(timeout=PATIENCE).payload[0][0]


def test_on_finished_gets_what_status_says(fleet, web):
    with reporting(fleet) as (crawl, next_report):
        crawl.watch(web.pages[:1], every="1h")
        report = next_report()
    assert report["watched"] == 1
    assert report.items() <= json.loads(fleet.cli("status", "--name", crawl.name, "--json").stdout).items()


def test_on_finished_is_not_lost_when_a_higher_max_body_queues_urls_again(new_fleet, web):
    fleet = new_fleet(workers=0, partitions=1)
    with reporting(fleet) as (crawl, next_report), contextlib.closing(Driver(fleet)) as driver:
        crawl.enqueue(web.pages[:1])
        # As by a worker with a lower limit, which was killed right after its commit.
        driver.take_turn(web.host, 1, lambda url: driver.too_large(1))
        fleet.start_worker("--processes", 1)
        assert next_report()["outcomes"] == {"refused": 1}
        assert next_report()["outcomes"] == {"fetched": 1}
