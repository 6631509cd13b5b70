"""A docsify site, crawled by hostwise and by scrapy-playwright with the same Chromium and the same delay.

python -m tests.bench.render [--pages 10] [--delay 0.2]
"""

import argparse
import gzip
import json
import sys

from tests.bench.crawlers import HOSTWISE
from tests.bench.meter import measure
from tests.bench.plan import scratch
from tests.bench.web import require
from tests.render.docsify_site import routes
from tests.support.web import gaps, sites


def run_hostwise(url, delay, folder):
    flags = [
        "--render",
        "always",
        "--depth",
        2,
        "--strip-param",
        "id",
        "--allow-private",
        "--set",
        f"politeness.delay={delay}",
    ]
    cost = measure([*HOSTWISE, "crawl", url, "--out", folder / "out", *flags], folder, has_browser=True)
    return cost, [gzip.decompress(file.read_bytes()).decode() for file in folder.glob("out/rendered/*/*/*.html.gz")]


def run_scrapy(url, delay, folder):
    command = [sys.executable, "-m", "tests.bench.render_spider", url, delay, "pages.jsonl"]
    cost = measure(command, folder, has_browser=True)
    return cost, [json.loads(line)["html"] for line in (folder / "pages.jsonl").read_text().splitlines()]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pages", type=int, default=10)
    parser.add_argument("--delay", type=float, default=0.2)
    given = parser.parse_args()
    chapters = given.pages - 1
    print(f"{'':18}{'pages/CPU-s':>12}{'wall':>9}{'requests':>10}{'kB sent':>9}{'shortest gap':>14}")
    for name, run in {"hostwise": run_hostwise, "scrapy-playwright": run_scrapy}.items():
        with scratch() as folder, sites() as site:
            web = site(routes(chapters))
            cost, documents = run(web.url(), given.delay, folder)
        built = sum(any(f"</strong> of chapter {n}." in html for html in documents) for n in range(chapters))
        require((built, len(documents)) == (chapters, given.pages), f"{name} built {built} of {chapters} chapters")
        sent = sum(len(web.reply_to(hit).body) for hit in web.log) / 1000
        gap = min(gaps(sorted(web.log, key=lambda hit: hit.at))) * 1000
        print(f"{name:18}{given.pages / cost.cpu:12.2f}{cost.wall:7.1f} s{len(web.log):10}{sent:9.0f}{gap:11.1f} ms")


if __name__ == "__main__":
    main()
