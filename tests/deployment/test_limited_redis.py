"""A Redis that forbids commands, and a state that was made with other settings."""

from hostwise import Crawler
from hostwise._api.doctor import examine
from hostwise._settings.sources import load_settings
from tests.deployment.handlers import notes_in, noting_in
from tests.support.fleet import finish
from tests.support.redis_server import restricted_url
from tests.support.web import page


def test_a_user_without_dangerous_commands_can_do_everything(redis, new_fleet, site, tmp_path):
    fleet, web = new_fleet(redis=restricted_url(redis), **noting_in(tmp_path)), site({"/": page("/a")})
    crawl = fleet.crawl(depth=1)
    crawl.enqueue([web.url()])
    assert finish(crawl).keys() == notes_in(tmp_path).keys() == {web.url(), web.url("/a")}
    assert (crawl.compact(), crawl.refresh()) == (2, 2)
    finish(crawl)
    crawl.delete()
    [ill] = [finding for finding in examine(load_settings(fleet.config)) if finding.level != "ok"]
    assert (ill.level, ill.check) == ("warning", "persistence")
    assert "+info" in ill.fix
    assert {entry["object"] for entry in redis.client.acl_log()} == {"info", "role"}


def test_clients_and_workers_adopt_the_stored_partition_count(redis, new_fleet, site):
    Crawler(redis.url, partitions=3).close()
    fleet, webs = new_fleet(redis=redis.url), [site() for _ in range(6)]
    with Crawler(redis.url, allow_private=True) as plain:
        crawl = plain.crawl()
        crawl.enqueue(web.url() for web in webs)
        assert len(finish(crawl)) == 6
    [worker] = fleet.state.fleet.roll_call()[0]
    assert worker.queues == [f"hostwise.fetch.{number}" for number in range(3)]
    assert "3 partitions" in fleet.cli("doctor", expect=1).stdout
