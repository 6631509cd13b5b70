import json
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from hostwise import Crawler
from hostwise._api.doctor import examine
from hostwise._settings.sources import load_settings
from tests.deployment.handlers import notes_in, noting_in
from tests.support.cluster import redis_cluster
from tests.support.fleet import finish, fleet_of, hostwise
from tests.support.processes import eventually
from tests.support.redis_server import redis_server, restricted_url
from tests.support.web import Reply, page, redirect


@pytest.fixture(scope="module")
def nodes(tmp_path_factory):
    with redis_cluster(tmp_path_factory.mktemp("cluster"), "--appendonly", "yes") as nodes:
        yield nodes


@pytest.fixture(scope="module")
def fleet(nodes, tmp_path_factory):
    folder = tmp_path_factory.mktemp("fleet")
    with (
        redis_server(folder / "broker") as broker,
        fleet_of(folder, workers=2, redis=nodes[0].url, broker=broker.url, **noting_in(folder)) as fleet,
    ):
        yield fleet


def test_a_crawl_spreads_over_every_node_and_is_deleted_from_every_node(fleet, nodes, site):
    webs = [site({"/": page("/a", "/moved"), "/moved": redirect("/b"), "/b": Reply(body="b")}) for _ in range(16)]
    crawl = fleet.crawl(depth=1, keep_links=True)
    crawl.enqueue(web.url() for web in webs)
    results = finish(crawl)
    assert crawl.status().outcomes == {"fetched": 48, "redirected": 16}
    assert notes_in(fleet.folder).keys() >= {url for url, result in results.items() if result.outcome == "fetched"}
    assert "trying again" not in fleet.log.read_text()
    assert all(node.client.keys(f"*urls:{crawl.id}") for node in nodes)

    assert crawl.compact() == 64
    assert {result.url: result for result in crawl.results()} == results
    assert crawl.body(webs[0].url("/moved")) == b"b"
    assert crawl.refresh() > 0
    assert finish(crawl).keys() == results.keys()
    crawl.delete()
    assert [key for node in nodes for key in node.client.keys(f"*{crawl.id}*")] == []


def test_operators_steer_as_on_one_server(fleet, site):
    web = site({"/gone": Reply(404), "/busy": [Reply(429), Reply()]})
    crawler, crawl = fleet.crawler, fleet.crawl()
    crawler.block(web.host, "1h")
    crawler.quarantine([web.url("/held")])
    crawl.enqueue(web.url(path) for path in ("/gone", "/busy", "/held", "/bad"))
    assert [host.host for host in crawler.hosts(paused=True)] == [web.host]
    assert crawl.why(web.url("/busy")).state == "waiting"
    crawl.pause()
    crawler.unblock(web.host)
    assert (crawl.status().state, web.log) == ("paused", [])
    crawl.resume()
    assert finish(crawl)[web.url("/held")].outcome == "quarantined"

    assert any("429" in incident.cause for incident in crawler.incidents(web.host))
    assert [mark.url for mark in crawler.dead(web.host)] == [web.url("/gone")]
    assert [mark.url for mark in crawler.quarantined(web.host)] == [web.url("/held")]
    assert [failure.url for failure in crawl.failures()] == [web.url("/bad")]
    assert crawler.forget_dead([web.url("/gone")]) == crawler.release([web.url("/held")]) == 1
    assert crawl.retry(outcome="quarantined") == crawl.replay() == 1
    assert finish(crawl)[web.url("/held")].outcome == "fetched"

    crawler.block(web.host, "1h")
    crawl.enqueue([web.url("/late")])
    crawl.cancel()
    assert finish(crawl)[web.url("/late")].outcome == "expired"
    assert json.loads(fleet.cli("why", web.url("/late"), "--name", crawl.name, "--json").stdout)["state"] == "expired"


def test_a_node_that_restarts_is_found_again(nodes, fleet, site):
    web, logged = site(), fleet.log.read_text()
    [node] = [node for node in nodes if node.port == _port_of(fleet, web.host)]
    node.stop()
    node.start()
    eventually(lambda: b"cluster_state:ok" in node.client.execute_command("CLUSTER", "INFO"))
    assert [result.outcome for result in fleet.run(web.urls(3)).values()] == ["fetched"] * 3
    assert "Traceback" not in fleet.log.read_text()[len(logged) :]


def _port_of(fleet, host):
    database = fleet.state.database
    return database.redis.get_node_from_key(database.prefix_of(host)).port


def test_doctor_looks_at_every_node(fleet, nodes):
    fleet.await_workers(1, "note")
    nodes[2].client.config_set("maxmemory-policy", "allkeys-lru")
    findings = examine(load_settings(fleet.config))
    nodes[2].client.config_set("maxmemory-policy", "noeviction")
    assert sum(finding.check == "persistence" for finding in findings) == 3
    [bad] = [finding for finding in findings if finding.level != "ok"]
    assert (bad.check, bad.message.partition(": ")[0]) == ("eviction", f"127.0.0.1:{nodes[2].port}")


def test_the_cluster_is_refused_as_a_broker(nodes, tmp_path):
    assert "set `broker`" in hostwise("worker", "--redis", nodes[0].url, cwd=tmp_path, expect=2).stderr
    for broker in (None, nodes[1].url):
        findings = examine(load_settings(None, {"redis": nodes[0].url, "broker": broker}))
        assert [finding.level for finding in findings if finding.check == "broker"] == ["problem"]


def test_a_user_without_dangerous_commands_finds_the_cluster(nodes):
    with Crawler(restricted_url(*nodes)) as crawler:
        assert crawler._deployment.state.database.is_cluster


def test_a_slot_that_moves_in_mid_crawl_is_named_and_strands_no_url(fleet, nodes, site):
    web, crawl = site({"*": Reply(delay=0.02)}), fleet.crawl()
    database = fleet.state.database
    slot = database.redis.keyslot(database.prefix_of(web.host))
    source, target, other = sorted(nodes, key=lambda node: node.port != _port_of(fleet, web.host))

    def cluster(node, *words):
        return node.client.execute_command("CLUSTER", *words)

    def move(count):
        keys = cluster(source, "GETKEYSINSLOT", slot, count)
        return keys and source.client.execute_command("MIGRATE", "127.0.0.1", target.port, "", 0, 5000, "KEYS", *keys)

    crawl.enqueue(web.urls(100))
    eventually(lambda: len(web.hits()) > 10)
    cluster(target, "SETSLOT", slot, "IMPORTING", cluster(source, "MYID"))
    cluster(source, "SETSLOT", slot, "MIGRATING", cluster(target, "MYID"))
    move(cluster(source, "COUNTKEYSINSLOT", slot) // 2)
    with ThreadPoolExecutor(1) as pool:
        added = pool.submit(crawl.enqueue, web.urls(120))
        moving = [finding.message for finding in examine(load_settings(fleet.config)) if finding.check == "cluster"]
        while move(1):
            time.sleep(0.1)
        for node in (target, source, other):
            cluster(node, "SETSLOT", slot, "NODE", cluster(target, "MYID"))
    assert sorted(message.split(", ")[0].partition(": ")[2] for message in moving) == [
        f"slot {slot} is importing",
        f"slot {slot} is migrating",
    ]
    assert added.result().accepted == 20
    assert {url: result.outcome for url, result in finish(crawl).items()} == dict.fromkeys(web.urls(120), "fetched")
    assert notes_in(fleet.folder).keys() >= set(web.urls(120))
