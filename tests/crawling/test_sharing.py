"""Real workers that are short of slots, or whose Redis is short of memory."""

import pytest

from hostwise import HostwiseError
from tests.crawling import crowd
from tests.support.fleet import finish
from tests.support.processes import eventually
from tests.support.web import page


def test_a_ticket_and_a_small_crawl_get_past_bulk_work_that_holds_every_slot(new_fleet, site):
    settings = {"politeness": {"delay": "1s"}, "turn": {"slice": "10m"}, "stage": {"fetch": {"concurrency": 8}}}
    fleet = new_fleet(dns=crowd.RESOLVER, **settings)
    with crowd.crowd() as web:
        (bulk := fleet.crawl()).enqueue(web.urls("bulk", 40, pages=200))
        eventually(lambda: len(web.times("bulk")) > 8)
        other = fleet.crawl()
        assert other.submit(web.urls("idle", 1)[0]).get(60).outcome == "fetched"
        assert len(fleet.run(web.urls("small", 3))) == 3

        host, _ = max(web.times("bulk"), key=web.times("bulk").get)
        ticket = other.submit(f"http://{host}:{web.port}/wanted")
        submitted_at = fleet.state.now()
        fetched_at = ticket.get(60).fetched_at.timestamp()
        starts = [at for (name, _), times in web.times("bulk").items() if name == host for at in times]
        assert sum(submitted_at < at < fetched_at for at in starts) <= 1  # one may have been on its way
        assert bulk.status().waiting > 7000


def test_at_maxmemory_the_cause_is_named_and_every_command_that_makes_room_works(new_fleet, site):
    fleet, web = new_fleet(partitions=2, handlers={"note": "tests.upkeep.handlers:note"}), site()
    done, running, doomed = (fleet.crawl() for _ in range(3))
    done.enqueue(site().urls(50))
    finish(done)
    fleet.crawler.set_host(web.host, delay="20ms")
    running.enqueue(web.urls(300))
    doomed.enqueue(site().urls(1))
    eventually(web.hits)
    client = fleet.redis.client
    client.setrange("ballast", 40 * 2**20, "x")
    client.config_set("maxmemory", int(client.info("memory")["used_memory"] * 1.05))

    assert "maxmemory" in eventually(lambda: running.status().trouble)[0]
    eventually(lambda: not any(host.is_active for host in fleet.crawler.hosts()))
    assert running.status().done == len(web.hits()) < 300
    with pytest.raises(HostwiseError, match=r"maxmemory.*compact or delete"):
        running.enqueue([web.url("/more")])

    client.config_set("maxmemory", 30 * 2**20)
    fleet.cli("pause", "--name", running.name)
    fleet.crawler.crawl(running.name).cancel()
    assert running.status().waiting == 0
    assert (done.compact(), len(list(done.items()))) == (50, 50)
    doomed.delete(erase=True)

    client.delete("ballast")
    fleet.crawler.set_host(web.host, clear=True)
    eventually(lambda: not fleet.state.memory.trouble())
    running.resume()
    assert running.wait(60).outcomes == {"fetched": 300}
    assert len(web.hits()) == 300


def test_near_maxmemory_shallow_queues_overflow_and_every_page_is_fetched_and_handled(new_fleet, site):
    fleet = new_fleet(
        workers=0, partitions=1, storage={"shared": True}, handlers={"note": "tests.upkeep.handlers:note"}
    )
    webs = [site({"/": page(*(f"/{number}" for number in range(60)))}) for _ in range(6)]
    client, crawl = fleet.redis.client, fleet.crawl(depth=1)
    client.setrange("ballast", 40 * 2**20, "x")
    client.config_set("maxmemory", int(client.info("memory")["used_memory"] * 1.5))
    crawl.enqueue(url for web in webs for url in [web.url(), *web.urls(30)])
    eventually(lambda: fleet.state.memory.read().is_tight)
    fleet.state.memory.make_room()
    assert not client.exists(f"hw1:{{0}}:urls:{crawl.id}")

    fleet.start_worker("--stage", "fetch")
    eventually(lambda: crawl.status().done == 366, timeout=90)
    assert (crawl.status().handling, client.llen(f"hw1:{{0}}:job_backlog:{crawl.id}:note")) == (366, 110)
    fleet.start_worker("--stage", "note")
    assert len(finish(crawl)) == len({item["_url"] for item in crawl.items()}) == 366
    assert all(web.paths() == ["/", *(f"/{number}" for number in range(60))] for web in webs)
