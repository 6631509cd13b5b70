"""The path that applications use: each page is fetched, parsed with selectolax, and turned into an item."""

import gzip
import json

from tests.bench import scrapy_settings
from tests.bench.crawlers import RUNNERS, Job
from tests.bench.nginx_web import ManualWeb
from tests.bench.plan import scratch
from tests.bench.report import Figure
from tests.bench.speed import runs_of
from tests.bench.web import require


def handler(plan):
    job = Job(
        ManualWeb(plan.scaled(100), 100),
        hostwise_flags=("--set", "handlers.titles=tests.bench.handler_code:titles"),
        scrapy_settings=scrapy_settings.GZIP,
        spider="tests.bench.handler_spider.TitleSpider",
    )
    costs = {}
    for label, crawler, its_job in runs_of(job, plan, with_wget=False):
        with scratch() as folder, job.web.serving(folder) as server:
            cost = RUNNERS[crawler](plan.adjusted(its_job), server, folder)
            server.check_all_fetched()
            if crawler == "hostwise":
                _check_items(folder / "out", job.web.size)
        costs[label] = cost
        yield Figure(f"{label}: pages per CPU-second", job.web.size / cost.cpu)
        yield Figure(f"{label}: wall time", cost.wall, "{:.1f} s")
    if ours := costs.pop("hostwise", None):
        yield Figure("workers' CPU a page", ours.cpu_by_role["workers"] / job.web.size * 1e6, "{:,.0f} µs")
        yield Figure("Redis's CPU a page", ours.cpu_by_role["Redis"] / job.web.size * 1e6, "{:.0f} µs")
        for label, cost in costs.items():
            yield Figure(f"hostwise ÷ {label}", cost.cpu / ours.cpu, "{:.2f}×", 2 if label == "Scrapy" else None)


def _check_items(out, wanted):
    lines = (line for file in out.glob("items/*/*/*.gz") for line in gzip.decompress(file.read_bytes()).splitlines())
    titled = {page["url"] for page in map(json.loads, lines) if page["items"][0]["title"]}
    require(len(titled) == wanted, f"{len(titled)} of {wanted} pages have an item")
