"""Tickets, callbacks and watching use blocking reads and keys of several slots, as a user with few rights."""

from celery import Celery

from tests.support.cluster import redis_cluster
from tests.support.fleet import fleet_of
from tests.support.processes import eventually
from tests.support.redis_server import redis_server, restricted_url
from tests.support.web import Reply, redirect


def test_tickets_callbacks_and_watching_work_on_a_cluster(tmp_path, site):
    with (
        redis_cluster(tmp_path / "cluster") as nodes,
        redis_server(tmp_path / "broker") as broker,
        fleet_of(tmp_path, redis=restricted_url(*nodes), broker=broker.url) as fleet,
        Celery(broker=broker.url, set_as_current=False) as app,
    ):
        targets = [site({"/": [Reply(body="one"), Reply(body="two")]}) for _ in range(6)]
        urls, crawl = [site({"/": redirect(target.url())}).url() for target in targets], fleet.crawl()
        tickets = [crawl.submit(url, link=app.signature("ok")) for url in urls]
        assert [ticket.get(60).url for ticket in tickets] == [target.url() for target in targets]
        eventually(lambda: broker.client.llen("celery") == 6)

        crawl.watch(urls, every="200ms")
        eventually(lambda: sorted(change.kind for change in crawl.changes()) == ["changed"] * 6 + ["new"] * 6)
        assert crawl.unwatch(urls) == 6
        assert "trying again" not in fleet.log.read_text()
