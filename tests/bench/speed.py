"""Workloads that run `hostwise crawl` to its end and count the CPU time."""

import dataclasses

from tests.bench import scrapy_settings
from tests.bench.crawlers import Job
from tests.bench.nginx_web import ManualWeb, WholeManualWeb
from tests.bench.report import Figure
from tests.bench.web import Web

HEADLINES = ("site", "polite", "polite-handler", "handler", "wide", "manual", "manual-tls", "plain", "links")
SIDE_BY_SIDE = (*HEADLINES, "https", "plain-stock", "links-stock")
ONE_URL = Job(Web(1, 1))
_OTHER = "the other hostwise"
_WITH_WGET = ("manual", "manual-tls")
_LEAST_RATIOS = {
    ("site", "Scrapy"): 1.2,
    ("polite", "Scrapy"): 1.5,
    ("polite-handler", "Scrapy"): 1.0,
    ("handler", "Scrapy"): 1.2,
    ("wide", "Scrapy"): 1.25,
    ("manual", "wget"): 1.5,
    ("plain", _OTHER): 0.85,
}


def jobs(plan):
    hosts = plan.scaled(200)
    polite = Job(ManualWeb(hosts, 30, tls=True), delay=1, scrapy_settings=scrapy_settings.GZIP | scrapy_settings.WIDE)
    return {
        "site": Job(WholeManualWeb(plan.scaled(10)), follows_links=True, scrapy_settings=scrapy_settings.GZIP),
        "polite": polite,
        "polite-handler": dataclasses.replace(polite, reads_titles=True),
        "handler": Job(ManualWeb(plan.scaled(100), 100), reads_titles=True, scrapy_settings=scrapy_settings.GZIP),
        "manual": Job(ManualWeb(plan.scaled(100), 100), scrapy_settings=scrapy_settings.GZIP),
        "manual-tls": Job(ManualWeb(plan.scaled(1000), 3, tls=True), scrapy_settings=scrapy_settings.GZIP),
        "plain": Job(Web(hosts, 100)),
        "https": Job(Web(hosts, 100, tls=True)),
        "links": Job(Web(hosts, 100), follows_links=True),
        "wide": Job(Web(plan.scaled(5000), 3, latency=0.1), delay=1, scrapy_settings=scrapy_settings.WIDE),
        "plain-stock": Job(Web(hosts, 100), is_scrapy_tuned=False),
        "links-stock": Job(Web(hosts, 100), follows_links=True, is_scrapy_tuned=False),
        "startup": ONE_URL,
    }


def warm_up(plan, *, with_scrapy):
    """A first run compiles the bytecode, which is no cost of a crawl."""
    plan.crawl("hostwise", ONE_URL)
    if with_scrapy:
        plan.crawl("Scrapy", ONE_URL)
    if plan.against:
        plan.crawl("hostwise", dataclasses.replace(ONE_URL, python=str(plan.against)))


def _runs_of(job, plan, *, with_wget):
    """A label, a crawler and its job."""
    runs = [(crawler, crawler, job) for crawler in plan.crawlers if crawler != "wget" or with_wget]
    if plan.against:
        runs.insert(1, (_OTHER, "hostwise", dataclasses.replace(job, python=str(plan.against))))
    return runs


def side_by_side(name, plan):
    job, costs = jobs(plan)[name], {}
    for label, crawler, its_job in _runs_of(job, plan, with_wget=name in _WITH_WGET):
        cost = costs[label] = plan.crawl(crawler, its_job)[0]
        yield Figure(f"{label}: pages per CPU-second", job.web.size / cost.cpu)
        yield Figure(f"{label}: wall time", cost.wall, "{:.1f} s")
    if ours := costs.pop("hostwise", None):
        yield Figure("workers' CPU a page", ours.cpu_by_role["workers"] / job.web.size * 1e6, "{:,.0f} µs")
        yield Figure("Redis's CPU a page", ours.cpu_by_role["Redis"] / job.web.size * 1e6, "{:.0f} µs")
        for label, cost in costs.items():
            yield Figure(f"hostwise ÷ {label}", cost.cpu / ours.cpu, "{:.2f}×", _LEAST_RATIOS.get((name, label)))


def startup(plan):
    cost, _ = plan.crawl("hostwise", ONE_URL)
    yield Figure("one URL, embedded: wall time", cost.wall, "{:.2f} s", at_most=3)
    yield Figure("one URL, embedded: CPU", cost.cpu, "{:.2f} s")


def scaling(plan):
    """Start-up is taken off: spread over more pages, it would hide a cost that grows."""
    start_up = min(plan.crawl("hostwise", ONE_URL)[0].cpu for _ in range(2))

    def per_page(web):
        return (plan.crawl("hostwise", Job(web))[0].cpu - start_up) / web.size

    hosts = plan.scaled(200)
    base = per_page(Web(hosts, 50))
    yield Figure(f"CPU a page without start-up, {hosts:,} hosts × 50 pages", base * 1000, "{:.2f} ms")
    for what, web in (
        ("ten times the URLs", Web(hosts, 500)),
        ("ten times the hosts", Web(hosts * 10, 50)),
        # Here a connection, a robots.txt and a turn are shared by 5 pages instead of 50.
        ("the same URLs on ten times the hosts", Web(hosts * 10, 5)),
    ):
        change = per_page(web) / base - 1
        yield Figure(f"{what} ({web.hosts:,} × {web.pages})", change, "{:+.0%}", at_most=0.2)
