from urllib.parse import urlsplit

import pytest

from hostwise import StageHalted
from tests.deployment.handlers import notes_in, noting_in
from tests.deployment.relay import relay_to
from tests.support.fleet import ENVIRONMENT, finish, fleet_of
from tests.support.processes import eventually
from tests.support.s3 import s3_bucket
from tests.support.web import Reply

ECHO = {"*": lambda hit: Reply(body=f"page{hit.path}")}


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    """Two workers that split the partitions and share no folder. The test's own process is a third machine."""
    folder, s3 = tmp_path_factory.mktemp("fleet"), s3_bucket()
    with relay_to(urlsplit(s3.endpoint).port) as relay, pytest.MonkeyPatch.context() as patch:
        for name, value in s3.environment.items():
            patch.setenv(name, value)
        storage = {"url": f"s3://{s3.bucket}/fleet", "endpoint": f"http://127.0.0.1:{relay.port}"}
        with fleet_of(folder, workers=0, storage=storage, partitions=2, **noting_in(folder)) as fleet:
            fleet.relay, fleet.environment = relay, ENVIRONMENT | s3.environment
            fleet.start_worker("--out", folder / "one", "--queue", "*.0", environment=s3.environment)
            fleet.start_worker("--out", folder / "two", "--queue", "*.1", environment=s3.environment)
            yield fleet


def test_what_two_machines_store_is_read_by_a_handler_and_by_a_third(fleet, site):
    webs = {}
    while len(webs) < 2:
        web = site(ECHO)
        webs[fleet.state.database.partition_of(web.host)] = web
    bodies = {web.url(f"/{number}"): f"page/{number}" for web in webs.values() for number in range(5)}
    crawl = fleet.crawl()
    crawl.enqueue(bodies)
    results = finish(crawl)
    assert notes_in(fleet.folder).items() >= bodies.items()

    assert crawl.compact() == 10
    cat = fleet.cli("cat", webs[1].url("/3"), "--name", crawl.name, "--out", "three", env=fleet.environment)
    assert cat.stdout == "page/3"
    assert {result.url: result for result in crawl.results()} == results
    assert {url: crawl.body(url).decode() for url in bodies} == bodies
    assert not [file for out in ("one", "two", "three", "out") for file in (fleet.folder / out).rglob("*.*")]


def test_an_outage_halts_the_store_stage_and_loses_nothing(fleet, site):
    web, crawl = site(ECHO), fleet.crawl()
    fleet.relay.is_cut = True
    try:
        crawl.enqueue(web.urls(12))
        with pytest.raises(StageHalted, match=r"stage store .*cannot write s3://"):
            crawl.wait(90)
        eventually(lambda: not fleet.crawler.hosts(web.host)[0].is_active)  # a late failure would halt it again
        assert (crawl.status().done, crawl.status().waiting) == (0, 12)
    finally:
        fleet.relay.is_cut = False
    crawl.resume()
    assert [result.outcome for result in finish(crawl).values()] == ["fetched"] * 12
    assert [crawl.body(url).decode() for url in web.urls(12)] == [f"page/{number}" for number in range(12)]
