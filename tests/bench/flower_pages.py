"""How long Flower's pages take to load in Chromium with many hosts: `python -m tests.bench.flower_pages`."""

import argparse
import statistics
import sys
import tempfile
from pathlib import Path
from urllib.parse import urljoin

import psutil

from hostwise._model.records import Entry
from tests.monitor.serving import chromium, flower_in
from tests.support.fleet import fleet_of

TARGET_MS = 1000
_LOAD_TIME = "performance.getEntriesByType('navigation')[0].loadEventStart"


def fill(fleet, hosts):
    """Every host has a waiting URL, a dead one and a result. One in fifty is blocked, and has a URL in quarantine."""
    names = [f"www.site-{number}.test" for number in range(hosts)]
    fleet.crawler.crawl("wide").enqueue(f"http://{name}/" for name in names)
    ended = fleet.crawler.crawl("ended")
    ended.enqueue(f"http://{name}/old" for name in names)
    ended.cancel()
    fleet.state.marks.mark_dead([Entry(f"http://{name}/gone") for name in names], "HTTP 404", 3600)
    for name in names[::50]:
        fleet.crawler.block(name, "1h")
        fleet.crawler.quarantine([f"http://{name}/broken"])
        fleet.state.marks.strike(
            Entry(f"http://{name}/flaky"), "HTTP 500", fleet.crawler._deployment.settings.quarantine, None
        )


def load_times(browser, flower, url, runs):
    """From the start of navigation to the load event, in ms, each time with an empty cache."""
    for _ in range(runs):
        with browser.new_context() as context:
            assert context.request.get(flower.link).ok
            tab = context.new_page()
            tab.goto(urljoin(url, "/healthcheck"))  # the start of the browser's own process is not the page's cost
            assert tab.goto(url).ok
            assert tab.locator("tbody tr, .hw-crawl, .hw-facts, .hw-story").count(), f"{url} shows nothing"
            yield tab.evaluate(_LOAD_TIME)


def server_cpu(fleet, flower, path, runs):
    """Flower's and Redis's CPU time for a page, in ms. Other load on the machine hardly changes it."""
    processes = [psutil.Process(server.process.pid) for server in (flower, fleet.redis)]
    before = sum(sum(process.cpu_times()[:2]) for process in processes)
    for _ in range(runs):
        flower.get(path)
    return 1000 * (sum(sum(process.cpu_times()[:2]) for process in processes) - before) / runs


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hosts", type=int, default=100_000)
    parser.add_argument("--runs", type=int, default=5)
    given = parser.parse_args()
    paths = [
        "/crawls",
        "/hosts",
        "/hosts?search=site-7",
        "/hosts?paused=true",
        f"/hosts?page={max(1, given.hosts // 50)}",
    ]
    paths += ["/failures", "/failures?host=www.site-0.test"]
    paths += ["/crawl?name=ended", "/crawl?name=ended&outcome=dead", "/host?name=www.site-0.test"]
    paths += ["/url?url=http://www.site-0.test/old", "/search?q=www.site-7.test"]
    paths += ["/search?q=site-7", "/search?q=http://www.site-0.test/posted"]
    medians = []
    with tempfile.TemporaryDirectory() as folder, fleet_of(Path(folder), workers=0) as fleet:
        fill(fleet, given.hosts)
        with flower_in(fleet.folder) as flower, chromium() as browser:
            print(f"{f'{given.hosts:,} hosts':32} median ms  slowest ms  server CPU ms")
            for path in paths:
                times = list(load_times(browser, flower, flower.url + path, given.runs))
                cpu = server_cpu(fleet, flower, path, given.runs)
                medians.append(statistics.median(times))
                print(f"{path:32} {medians[-1]:9.0f}  {max(times):10.0f}  {cpu:13.0f}", flush=True)
    return int(max(medians) >= TARGET_MS)


if __name__ == "__main__":
    sys.exit(main())
