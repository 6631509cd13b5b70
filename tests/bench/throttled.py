"""Hosts with rate limits that the crawler is not told. Every figure comes from the server's log."""

from collections import defaultdict

from tests.bench import scrapy_settings
from tests.bench.crawlers import Job
from tests.bench.report import Figure
from tests.bench.web import BURST, RATES, Web

_FLAGS = ("--set", "backoff.base=1s", "--set", "backoff.decay=5s")


def job(plan, workers=1):
    web = Web(12, plan.scaled(120, least=2 * BURST), throttled=True)
    return Job(web, hostwise_flags=(*_FLAGS, "--processes", str(workers)))


def throttled(plan):
    web, runs, logs = job(plan).web, [], {}
    if "hostwise" in plan.crawlers:
        runs += [("hostwise", "1 worker", job(plan, 1)), ("hostwise", "3 workers", job(plan, 3))]
    if plan.throttles_scrapy:
        runs += [("Scrapy", name, Job(web, scrapy_settings=own)) for name, own in scrapy_settings.THROTTLED.items()]
    for crawler, variant, its_job in runs:
        _, seen = plan.crawl(crawler, its_job, may_lose_pages=True)
        name = f"{crawler}, {variant}"
        logs[name] = seen.log
        for label, value, form, most in figures(web, seen):
            yield Figure(f"{name}: {label}", value, form, at_most=most if crawler == "hostwise" else None)
    if plan.chart:
        from tests.bench.chart import draw

        draw(plan.chart, web, logs, ideal_seconds(web))


def figures(web, seen):
    """Each one's label, value, format and target."""
    lost, refusals = web.size - seen.pages, sum(status == 429 for _, _, status, _ in seen.log)
    return [
        (f"pages lost, of {web.size:,}", lost, "{:,.0f}", 0),
        ("requests inside a Retry-After", requests_inside_retry_after(seen.log), "{:,.0f}", 0),
        ("429s per 100 pages", 100 * refusals / web.size, "{:.1f}", 2),
        # From the first request to the last page. A crawl that lost pages never got there.
        ("time ÷ ideal", float("inf") if lost else seen.last_page_at / ideal_seconds(web), "{:.2f}", 1.25),
    ]


def ideal_seconds(web):
    """What the slowest host's limit allows: its burst at once, and the rest at its rate."""
    return (web.pages - BURST) / min(RATES)


def requests_inside_retry_after(log, in_flight=0.0):
    """But for those that came within `in_flight` seconds of the refusal."""
    closed, count = defaultdict(list), 0
    for at, host, _, retry_after in log:
        count += any(since <= at < until for since, until in closed[host])
        if retry_after:
            closed[host].append((at + in_flight, at + retry_after))
    return count
