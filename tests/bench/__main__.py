"""Measures hostwise against its targets, beside Scrapy and wget, and prints a Markdown table. Linux only.

Each crawl's CPU time is that of all its processes, start-up included. It needs the `bench` extra. The exit status is 1
if a run failed its checks; a missed target only shows in the table. `speed` stands for the workloads on speed.
"""

import argparse
import contextlib
import functools
import importlib.util
import json
import shlex
import signal
import time
import traceback
from pathlib import Path

from tests.bench import blocked, bodies, capacity, pace_nginx, report, speed, throttled
from tests.bench.crawlers import hostwise_command
from tests.bench.plan import Plan, note, scratch
from tests.bench.web import InvalidRun

WORKLOADS = {
    **{name: functools.partial(speed.side_by_side, name) for name in speed.SIDE_BY_SIDE},
    "bodies": bodies.many_bodies,
    "huge": bodies.one_huge_body,
    "enqueue": capacity.enqueue,
    "memory": capacity.memory,
    "deep": capacity.deep,
    "deep-cluster": functools.partial(capacity.deep, connect=capacity.on_a_cluster),
    "blocked": blocked.blocked,
    "scaling": speed.scaling,
    "startup": speed.startup,
    "throttled": throttled.throttled,
    "limit_req": pace_nginx.limit_req,
}
SPEED = (*speed.HEADLINES, "startup")
_WITH_SCRAPY = (*speed.SIDE_BY_SIDE, "throttled")


def main(arguments=None):
    parser = _parser()
    given = parser.parse_args(arguments)
    plan = Plan(
        scale=given.scale,
        crawlers=tuple(name for name in Plan.crawlers if given.only in (None, name.lower())),
        throttles_scrapy=given.only == "scrapy" or (given.throttle_scrapy and not given.only),
        against=given.against,
        chart=given.chart,
        assignments=tuple(given.set),
        scrapy_settings=dict(given.scrapy_set),
    )
    if given.workloads == ["speed"]:
        given.workloads = SPEED
    known = _WITH_SCRAPY if given.only == "scrapy" else tuple(WORKLOADS)
    if unknown := [name for name in given.workloads if name not in known]:
        parser.error(f"{unknown[0]} is not one of: {', '.join(known)}")
    names = given.workloads or known

    if given.keep_serving:
        jobs = speed.jobs(plan) | {"throttled": throttled.job(plan)}
        if len(names) != 1 or names[0] not in jobs:
            parser.error(f"--keep-serving takes one of: {', '.join(jobs)}")
        return keep_serving(plan.adjusted(jobs[names[0]]), given.keep_serving)

    if plan.chart and "throttled" not in names:
        parser.error("--chart draws the workload throttled")
    runs_scrapy = plan.throttles_scrapy or ("Scrapy" in plan.crawlers and set(speed.SIDE_BY_SIDE) & set(names))
    for package, is_needed in (("scrapy", runs_scrapy), ("uvloop", runs_scrapy), ("matplotlib", plan.chart)):
        if is_needed and not importlib.util.find_spec(package):
            parser.error(f"{package} is not installed: run `pip install -e '.[bench]'`")
    note("warming up")
    speed.warm_up(plan, with_scrapy=runs_scrapy)
    return run_workloads(names, plan, given.repeat, given.for_docs)


def run_workloads(names, plan, repeat, for_docs):
    machine, table, measured, status = report.machine(), [report.HEADER], {}, 0
    for name in names:
        note(name)
        try:
            measured[name] = [list(WORKLOADS[name](plan)) for _ in range(repeat)]
            table += report.rows(name, measured[name])
        except Exception as error:  # one broken workload must not cost the figures of the others
            note(f"  {error}" if isinstance(error, InvalidRun) else "".join(traceback.format_exception(error)))
            table.append(f"| {name} | the run failed | | | **no** |")
            status = 1
    remarks = [f"Median and range of {repeat} runs."] if repeat > 1 else []
    remarks += [f"Scale {plan.scale:g}: the targets are for scale 1."] if plan.scale != 1 else []
    if changed := [*plan.assignments, *(f"{key}={value}" for key, value in plan.scrapy_settings.items())]:
        remarks.append(f"Changed settings: {', '.join(changed)}.")
    if for_docs:
        table += ["", *report.manual_tables(measured)]
    print(*table, "", " ".join([machine, *remarks]), sep="\n")
    return status


def keep_serving(job, seconds):
    with scratch() as folder, job.web.serving(folder, lifetime=seconds + 60) as server:
        note(f"Serving {job.web.size:,} pages for {seconds:g} s, or until Ctrl-C. Then {folder} is removed.")
        note(f"The command resumes, so before another run: rm -r {folder / 'out'}")
        print(shlex.join(hostwise_command(job, server, folder)), flush=True)
        with contextlib.suppress(KeyboardInterrupt):
            time.sleep(seconds)
        seen = server.seen()
        note(f"Served {seen.pages:,} different pages, and {seen.repeats:,} repeats.")
    return 0


def _parser():
    parser = argparse.ArgumentParser(prog="python -m tests.bench", description=__doc__)
    add = parser.add_argument
    add("workloads", nargs="*", metavar="WORKLOAD", help=f"default: all of {', '.join(WORKLOADS)}")
    add("--for-docs", action="store_true", help="also print the tables as docs/performance.md has them")
    add("--scale", type=_positive(float), default=1.0, metavar="F", help="multiply the number of hosts or URLs")
    add("--repeat", type=_positive(int), default=1, metavar="N", help="give the median and range of N runs")
    add("--only", choices=("hostwise", "scrapy"))
    add("--against", type=other_python, metavar="FOLDER", help="also run the crawls on the hostwise installed there")
    add("--throttle-scrapy", action="store_true", help="also run Scrapy on the throttled web (a few minutes)")
    add("--chart", type=Path, metavar="FILE", help="draw the last throttled runs, as SVG or PNG")
    add("--set", action="append", default=[], metavar="KEY=VALUE", help="change a setting of hostwise")
    add("--scrapy-set", type=key_and_json, action="append", default=[], metavar="KEY=JSON", help="or one of Scrapy")
    serve = "only serve one workload's web and print its hostwise command, for a profiler (default: 1800)"
    add("--keep-serving", type=_positive(float), nargs="?", const=1800, metavar="SECONDS", help=serve)
    return parser


def _positive(kind):
    def positive_number(text):
        if not 0 < (number := kind(text)) < float("inf"):
            raise ValueError(text)
        return number

    return positive_number


def other_python(text):
    """The folder is a virtual environment, or a checkout with one in `.venv`."""
    for python in (Path(text, ".venv/bin/python"), Path(text, "bin/python")):
        if python.exists():
            return python.absolute()
    raise argparse.ArgumentTypeError(f"{text} has neither .venv/bin/python nor bin/python")


def key_and_json(text):
    key, _, value = text.partition("=")
    return key, json.loads(value)


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        raise SystemExit(main())
    except KeyboardInterrupt:
        raise SystemExit(130) from None
