"""format-2-mid-crawl/ is what 9dbf881 left when its workers were killed in mid-crawl. mid_crawl_2.py recorded it.

seen.json there is what that release then read from it. one-crawl/ is the same after it had deleted all crawls but one.
"""

import base64
import contextlib
import json
import shutil
import time
from pathlib import Path

import pytest
from kombu import Connection

from hostwise import Crawler, HostwiseError, Request
from tests.state import mid_crawl_2
from tests.state.cutting import assert_any_cut_ends_the_same
from tests.state.mid_crawl import commands_for
from tests.state.mid_crawl_2 import PAYMENT, SIGNED, SIGNED_AND_WAITING, THROTTLED, UNSENT
from tests.support.fleet import fleet_of
from tests.support.processes import eventually
from tests.support.redis_server import redis_server
from tests.support.web import sites

STORED = Path(__file__).parent / "format-2-mid-crawl"
SEEN = json.loads((STORED / "seen.json").read_text())
SEEN["crawls"]["jobs"]["status"]["handling"] -= 2  # two pages had a job for each of two versions
# A page that is gone is no longer among a crawl's pages.
SEEN["crawls"]["watched"]["pages"].remove(["http://watched.test/goes", "watched.test/goes v1"])
# The sorted sets in which format 2 says when a lease, a claim or a retry is due.
TIMERS = ("leases", "later:*", "due", "claims", "jobs:*", "job_heads:*", "outbox")


def load(server, out, keys=STORED):
    shutil.rmtree(out, ignore_errors=True)
    shutil.copytree(STORED, out)
    address, pipeline = f"127.0.0.1:{server.port}".encode(), server.client.pipeline(transaction=False)
    assert len(address) == len(mid_crawl_2.BROKER)
    for line in (keys / "keys.jsonl").read_text().splitlines():
        pipeline.execute_command(*(base64.b64decode(w).replace(mid_crawl_2.BROKER, address) for w in json.loads(line)))
    pipeline.execute()


def bring_timers_forward(client):
    """As if the upgrade had taken a while, even when this runs at once."""
    for key in (key for pattern in TIMERS for key in client.keys(f"hw1:*}}:{pattern}")):
        client.zadd(key, dict.fromkeys(client.zrange(key, 0, -1), 1))


def as_released(now, released):
    """Values may have gained fields."""
    if isinstance(now, list) and isinstance(released, list) and len(now) == len(released):
        return list(map(as_released, now, released))
    if isinstance(now, dict) and isinstance(released, dict):
        is_a_value = "url" in released or "state" in released or "cursor" in released
        return {key: as_released(now[key], released.get(key)) for key in now if key in released or not is_a_value}
    return now


def assert_reads_as_released(crawler):
    now = mid_crawl_2.read(crawler)
    assert list(now["crawls"]) == list(SEEN["crawls"])
    for name, released in SEEN["crawls"].items():
        now["crawls"][name]["status"] |= {key: released["status"][key] for key in ("rate", "time_left")}
        for part in released:
            assert as_released(now["crawls"][name][part], released[part]) == released[part], (name, part)
    for part in ("dead", "quarantined", "backlogs"):
        assert now[part] == SEEN[part]


@pytest.fixture
def crawler(redis, tmp_path):
    load(redis, tmp_path / "out")
    with Crawler(redis=redis.url, out=tmp_path / "out") as crawler:
        yield crawler


def test_everything_reads_as_format_2_read_it_and_does_after_compacting(crawler):
    assert_reads_as_released(crawler)
    assert sum(crawl.compact() for crawl in crawler.crawls()) > 0
    assert_reads_as_released(crawler)


def test_each_result_is_found_by_its_id_and_the_rendered_page_by_its_url(crawler):
    for name, released in SEEN["crawls"].items():
        for result in released["results"]:
            found = crawler.crawl(name).result(result["id"])
            assert (found.url, found.outcome, found.digest) == (result["url"], result["outcome"], result["digest"])
    assert ">app.test/data v1<" in crawler.crawl("rendered").rendered("http://app.test/")


@pytest.mark.parametrize("name", ["watched", "shop", "jobs"])
def test_a_saved_cursor_goes_on_where_it_stopped(crawler, name):
    cursors = [change["cursor"] for change in SEEN["crawls"][name]["changes"]]
    assert len(cursors) > 1
    for place, cursor in enumerate(cursors, 1):
        assert [change.cursor for change in crawler.crawl(name).changes(after=cursor)] == cursors[place:]


def test_signed_requests_keep_their_ids(crawler):
    crawl = crawler.crawl("api")
    [released] = (result for result in SEEN["crawls"]["api"]["results"] if result["url"] == SIGNED.url)
    assert (crawl.result(SIGNED).id, crawl.body(SIGNED)) == (released["id"], b"api.test/signed v1")
    assert crawl.why(SIGNED_AND_WAITING).state == "waiting"
    assert crawl.enqueue([SIGNED, SIGNED_AND_WAITING, PAYMENT, THROTTLED, UNSENT]).duplicates == 5


def test_a_dead_mark_holds_as_if_it_were_made_at_the_migration(redis, tmp_path):
    load(redis, tmp_path / "out")
    before = time.time()
    with Crawler(redis=redis.url, out=tmp_path / "out") as crawler:
        marks = list(crawler.dead())
        assert len(marks) == len(SEEN["dead"]) > 0
        assert all(before - 1 < mark.until.timestamp() - 3600 < time.time() + 1 for mark in marks)
        receipt = crawler.crawl("new").enqueue(["http://shop.test/gone", "http://shop.test/poison"])
        assert (receipt.accepted, receipt.error_urls) == (0, ["http://shop.test/gone"])


@pytest.mark.parametrize("keys", [STORED, STORED / "one-crawl"], ids=lambda folder: folder.name)
def test_a_migration_that_is_cut_short_at_any_step_ends_the_same(redis, tmp_path, keys):
    def migrate():
        Crawler(redis=redis.url, out=tmp_path / "out").close()

    assert_any_cut_ends_the_same(redis.client, lambda: load(redis, tmp_path / "out", keys), migrate)


def test_a_machine_without_the_files_migrates_and_loses_no_job(redis, tmp_path):
    load(redis, tmp_path / "out")
    with Crawler(redis=redis.url, out=tmp_path / "elsewhere") as crawler:
        assert crawler.crawl("jobs").status().handling == 6
    with Crawler(redis=redis.url, out=tmp_path / "out") as crawler:
        assert_reads_as_released(crawler)


def test_a_newer_format_is_refused_and_left_alone(redis, tmp_path):
    load(redis, tmp_path / "out")
    redis.client.hset("hostwise:format", "version", 1000)
    before = list(commands_for(redis.client))
    with pytest.raises(HostwiseError, match=r"format version 1000.*upgrade hostwise"):
        Crawler(redis=redis.url, out=tmp_path / "out")
    assert list(commands_for(redis.client)) == before


@contextlib.contextmanager
def upgraded(folder, keys=STORED, **settings):
    """Yields a fleet with no worker yet, whose hosts are all open."""
    with redis_server(folder / "redis") as server, sites() as start:
        web = start({"*": mid_crawl_2.Web(SEEN["versions"] | {"http://watched.test/same": 2})})
        load(server, folder / "out", keys)
        bring_timers_forward(server.client)
        with fleet_of(folder, workers=0, redis=server.url, **mid_crawl_2.settings(web) | settings) as fleet:
            for host in fleet.crawler.hosts(paused=True):
                fleet.crawler.unblock(host.host)
            fleet.redis, fleet.web = server, web
            yield fleet


def test_the_only_crawl_keeps_the_cookies(tmp_path):
    with upgraded(tmp_path, STORED / "one-crawl", handlers={}, stage={}, policy={}) as fleet:
        fleet.start_worker()
        for name in ("api", "new"):
            fleet.crawler.crawl(name).submit(f"http://api.test/{name}").get(90)
        cookies = [
            hit.headers["Cookie"] for name in ("api", "new") for hit in fleet.web.hits(f"http://api.test/{name}")
        ]
        assert cookies == ["session=7", None]


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    """Its workers have finished the crawls."""
    with upgraded(tmp_path_factory.mktemp("fleet")) as fleet:
        fleet.start_worker()
        fleet.crawler.crawl("halted").resume()
        assert fleet.crawler.crawl("failed").replay() == 1
        eventually(lambda: requested(fleet, "watched.test"), 90)
        assert fleet.crawler.crawl("watched").unwatch(["http://watched.test/same"]) == 1
        for crawl in fleet.crawler.crawls():
            crawl.wait(90)
        yield fleet


def requested(fleet, host):
    hits = (hit for hit in fleet.web.log if hit.path.startswith(f"http://{host}/") and "robots.txt" not in hit.path)
    return [hit.path.removeprefix(f"http://{host}") for hit in hits]


def outcomes(fleet, name):
    return {result.url: result.outcome for result in fleet.crawler.crawl(name).results()}


def test_each_request_has_one_result_and_no_finished_one_is_sent_again(fleet):
    for name, released in SEEN["crawls"].items():
        status = (crawl := fleet.crawler.crawl(name)).status()
        ids = [result.id for result in crawl.results()]
        assert len(ids) == len(set(ids)) == status.done
        assert set(ids) >= {result["id"] for result in released["results"]}
        assert (status.state, status.waiting, status.handling) == ("finished", 0, 0)
        assert [failure.url for failure in crawl.failures()] == [PAYMENT.url] * (name == "api")
    for host in ("shop.test", "jobs.test", "app.test", "failed.test", "halted.test", "stalls.test"):
        assert requested(fleet, host) == []
    assert requested(fleet, "slow.test") == ["/", "/next"]


def test_priorities_keep_their_order(fleet):
    assert requested(fleet, "ranked.test") == ["/9/a", "/9/b", "/-3/b", "/4/a", "/4/b", "/0/a", "/0/b", "/-3/a"]


def test_the_refresh_goes_on_with_its_validators(fleet):
    for url in ("http://stale.test/filed", "http://stale.test/kept"):
        assert ([hit.status for hit in fleet.web.hits(url)], outcomes(fleet, "shop")[url]) == ([304], "not_modified")
        assert fleet.crawler.crawl("shop").body(url) == f"{url.removeprefix('http://')} v1".encode()


def test_a_url_that_was_named_as_a_sitemap_while_it_waited_is_read_as_one(fleet):
    assert outcomes(fleet, "shop")["http://held.test/listed"] == "fetched"


def test_a_watched_page_that_is_due_is_visited_and_its_change_logged(fleet):
    crawl, last = fleet.crawler.crawl("watched"), SEEN["crawls"]["watched"]["changes"][-1]
    changes = [(change.kind, change.result.url) for change in crawl.changes(after=last["cursor"])]
    assert (changes, crawl.status().watched) == ([("changed", "http://watched.test/same")], 2)
    assert set(requested(fleet, "watched.test")) == {"/same"}


def test_every_job_runs_once_and_each_page_has_its_latest_items(fleet):
    handled = (fleet.folder / "handled.txt").read_text().splitlines()
    expected = [f"jobs jobs.test/{name} v1" for name in ("raises", "hangs", "filed", "kept")]
    expected += [f"jobs jobs.test/{name}-twice v2" for name in ("filed", "kept")]
    expected += ["failed failed.test/raises v1", "halted halted.test/raises v1", "halted halted.test/behind v1"]
    assert sorted(line for line in handled if not line.startswith("shop ")) == sorted(expected)
    for name in ("jobs", "failed", "halted", "rendered", "shop"):
        crawl = fleet.crawler.crawl(name)
        items = sorted((item["_url"], item["text"]) for item in crawl.items())
        assert items == sorted((page.url, page.text) for page in crawl.pages())


def test_only_a_post_that_cannot_have_arrived_is_sent(fleet):
    posts = sorted((hit.path, json.loads(hit.body)) for hit in fleet.web.log if hit.method == "POST")
    assert posts == [(THROTTLED.url, THROTTLED.json), (UNSENT.url, UNSENT.json)]
    outcomes = [fleet.crawler.crawl("api").result(post).outcome for post in (PAYMENT, THROTTLED, UNSENT)]
    assert outcomes == ["gave_up", "fetched", "fetched"]


def test_signed_requests_still_have_their_headers_and_the_cookies_are_dropped(fleet):
    crawl = fleet.crawler.crawl("api")
    assert crawl.retry(urls=[SIGNED]) == 1
    crawl.enqueue(["http://api.test/later"])
    crawl.wait(90)
    hits = [hit for request in (SIGNED, SIGNED_AND_WAITING) for hit in fleet.web.hits(request.url)]
    assert [hit.headers["X-Token"] for hit in hits] == ["first", "second"]
    assert crawl.result(SIGNED_AND_WAITING).outcome == "fetched"
    assert [hit.headers["Cookie"] for hit in fleet.web.hits("http://api.test/later")] == [None]


def test_the_origin_of_an_http_seed_still_gets_its_password(fleet):
    [hit] = fleet.web.hits("http://auth.test/500")
    assert hit.headers["Authorization"] == f"Basic {base64.b64encode(b'user:secret').decode()}"
    assert fleet.crawler.crawl("auth").result(hit.path).attempts == 2


def test_an_operators_quarantine_binds_requests_with_credentials_too(fleet):
    crawl = fleet.crawl(handlers=[])
    crawl.authorize("http://shop.test", headers={"X-Token": "third"})
    assert crawl.submit(Request("http://shop.test/poison")).get(90).outcome == "quarantined"


def test_tickets_are_answered_and_their_callbacks_sent(fleet):
    ends = {url: url.replace("/moved", "/target") for url in SEEN["tickets"]}
    for url, id in SEEN["tickets"].items():
        result = fleet.crawler.crawl("api").ticket(id).get(90)
        assert (result.url, result.meta) == (ends[url], {"for": url})

    wanted = {("no_page" if url.endswith("/gone") else "page", end, url) for url, end in ends.items()}
    wanted, heard = wanted | {("finished", "api")}, set()
    with Connection(fleet.redis.url) as connection, connection.SimpleQueue("celery") as queue:
        while len(heard) < len(wanted):
            message = queue.get(timeout=90)
            first, *others = message.payload[0]
            heard.add((message.headers["task"], first.get("url") or first["name"], *others))
            message.ack()
    assert heard == wanted
