"""The ways to start Flower."""

import sys
import threading

from hostwise import Crawler
from hostwise._console import metrics
from tests.monitor.serving import Flower, flower_in
from tests.support.fleet import ENVIRONMENT, HOSTWISE, finish
from tests.support.processes import eventually, free_port, is_listening, running
from tests.support.web import Reply


def test_task_rows_show_the_host_the_eta_and_the_turn_in_stock_flower_too(fleet, flower, site):
    web, crawl = site(), fleet.crawl()

    def turns(server):
        return [row for row in server.tasks() if row["args"] == web.host and row["eta"] and row["result"]]

    with flower_in(fleet.folder, command=[sys.executable, "-m", "celery", "-A", "hostwise.app", "flower"]) as stock:
        eventually(lambda: stock.get("/workers?json=1").json()["data"])
        fleet.crawler.block(web.host, "5s")  # a wake-up has an ETA only if it is sent within that time
        crawl.enqueue(web.urls(2))
        finish(crawl)
        for server in (stock, flower):
            assert "2 fetched" in eventually(lambda server=server: turns(server))[0]["result"]
        assert turns(flower)[0]["eta"] == turns(stock)[0]["eta"][11:19]
    assert all(f'data-column="{column}"' in flower.get("/tasks").text for column in ("args", "eta", "result"))


def test_flower_serves_an_embedded_state_and_lets_go_of_it(tmp_path):
    with flower_in(tmp_path, "--out", "kept") as flower:
        flower.api("POST", "crawls/later/enqueue", urls=["http://a.test/", "http://b.test/"])
        assert flower.metrics()["hostwise_demand", "fetch"] == 2
        assert "hostwise.fetch.0" in flower.get("/broker").text
    assert flower.process.returncode == 0
    assert "Traceback" not in flower.log.read_text()
    with Crawler(out=tmp_path / "kept") as crawler:
        assert crawler._deployment.server.is_fresh
        assert crawler.crawl("later").status().waiting == 2


def test_crawl_serves_flower_until_it_ends(tmp_path, site):
    seen, flower = threading.Event(), Flower(free_port())
    web = site({"/": lambda hit: seen.wait(90) and Reply()})
    command = [*HOSTWISE, "crawl", web.url(), "--allow-private", "--flower", "--set", f"flower.port={flower.port}"]
    command, printed = [*command, "--set", "http.timeout=90s", "--set", "log.level=debug"], tmp_path / "printed"
    with printed.open("w") as terminal, running(command, cwd=tmp_path, env=ENVIRONMENT, stderr=terminal) as crawl:
        try:
            eventually(lambda: web.hits() and is_listening(flower.port), timeout=90)
            assert flower.get("/hosts").status_code == 401
            flower.read_token(printed.read_text())
            assert web.host in flower.get(f"/hosts?token={flower.token}", anonymous=True).text
            eventually(lambda: flower.get("/workers?json=1").json()["data"])
        finally:
            seen.set()
        assert crawl.wait(90) == 0
    assert not is_listening(flower.port)
    stored = [path for path in (tmp_path / "out").rglob("*") if path.is_file()]
    assert tmp_path / "out/hostwise.log" in stored
    assert [path for path in stored if flower.token.encode() in path.read_bytes()] == []


def test_a_scrape_costs_no_more_with_many_crawls(new_fleet):
    fleet = new_fleet(workers=0)

    def commands_of_a_scrape():
        before = fleet.redis.client.info("stats")["total_commands_processed"]
        metrics.exposition(fleet.crawler._service)
        return fleet.redis.client.info("stats")["total_commands_processed"] - before

    costs = []
    for _ in range(2):
        for _ in range(50):
            fleet.crawl().enqueue(["http://a.test/"])
        costs.append(min(commands_of_a_scrape(), commands_of_a_scrape()))
    assert costs[1] <= costs[0]
    assert b'hostwise_crawls{state="running"} 100.0' in metrics.exposition(fleet.crawler._service)
