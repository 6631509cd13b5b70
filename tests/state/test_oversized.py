"""Raising `http.max_body` queues the URLs that it had refused. test_migration.py has format 1's refusals."""

from hostwise import Crawler
from hostwise._core.frontier import oversized
from hostwise._core.state import leases
from hostwise._core.state.fleet import WorkerRecord
from hostwise._model.records import Verdict
from hostwise._settings.model import Settings
from hostwise._settings.secrets import comparable
from tests.support.fleet import QUICK, finish, hostwise, read_results, write_settings
from tests.support.web import Reply


def test_the_same_command_and_a_local_crawler_fetch_what_fits_now(site, tmp_path):
    web = site({"/medium": Reply(body="x" * 2000), "/large": Reply(body="x" * 4000)})
    urls = [web.url(path) for path in ("/small", "/medium", "/large")]
    for limit, outcomes in ((1000, ["fetched", "refused", "refused"]), (3000, ["fetched", "fetched", "refused"])):
        write_settings(tmp_path, QUICK | {"http": {"max_body": limit}})
        hostwise("crawl", *urls, cwd=tmp_path)
        assert [read_results(tmp_path / "out")[url]["outcome"] for url in urls] == outcomes
    with Crawler.local(tmp_path / "out", **QUICK) as crawler:
        assert finish(crawler.crawl())[urls[2]].outcome == "fetched"
    assert [len(web.hits(path)) for path in ("/small", "/medium", "/large")] == [1, 2, 3]


def test_a_fleet_catches_up_once_all_its_workers_have_the_higher_limit(bench):
    crawl = bench.fleet.crawl()
    crawl.enqueue(["http://raised.test/", "http://same.test/"])
    for lease in map(bench.acquire, bench.wakeups()):
        refusal = Verdict("refused", barrier="size", size_limit=1000)
        lease.commit([leases.end(lease.first_urls[0], refusal)])
        lease.release(0, b"")
    low = Settings(http={"max_body": 1000})
    high = Settings(http={"max_body": 1000}, hosts={"raised.test": {"http": {"max_body": 1001}}})

    bench.state.fleet.announce(WorkerRecord("old", ["fetch"], [], 1, "", comparable(low), bench.state.now()))
    for settings in (low, high):
        oversized.catch_up(bench.state, settings)
        assert crawl.status().waiting == 0
    bench.state.fleet.leave("old")
    oversized.catch_up(bench.state, high)
    assert [wakeup.host for wakeup in bench.wakeups()] == ["raised.test"]
