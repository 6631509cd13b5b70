"""Figures, their targets, and the Markdown table that shows them."""

import os
import platform
import statistics
import subprocess
from dataclasses import dataclass
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

import psutil

from hostwise._worker.embedded import find_server


@dataclass(frozen=True)
class Figure:
    label: str
    value: float
    form: str = "{:,.0f}"
    at_least: float | None = None
    at_most: float | None = None

    def show(self, value):
        return "unfinished" if value == float("inf") else self.form.format(value)

    @property
    def target(self):
        bounds = (("≥", self.at_least), ("≤", self.at_most))
        return " and ".join(f"{sign} {self.form.format(bound)}" for sign, bound in bounds if bound is not None)

    @property
    def is_met(self):
        return (self.at_least is None or self.value >= self.at_least) and (
            self.at_most is None or self.value <= self.at_most
        )


_RIVAL_COLUMNS = {
    "hostwise": "hostwise: pages per CPU-second",
    "Scrapy": "Scrapy: pages per CPU-second",
    "wget": "wget: pages per CPU-second",
    "÷ Scrapy": "hostwise ÷ Scrapy",
    "÷ wget": "hostwise ÷ wget",
    "Workers, a page": "workers' CPU a page",
    "Redis, a page": "Redis's CPU a page",
}
HEADER = "| Workload | Figure | Measured | Target | Met |\n|---|---|--:|--:|---|"


def rows(workload, runs):
    """A target is met only if every run meets it."""
    for figures in zip(*runs, strict=True):
        first, measured = figures[0], _measured(figures)
        met = sum(figure.is_met for figure in figures)
        verdict = "yes" if met == len(figures) else f"**{met} of {len(figures)} runs**" if met else "**no**"
        yield f"| {workload} | {first.label} | {measured} | {first.target} | {first.target and verdict} |"


def manual_tables(runs_by_workload):
    """The tables as docs/performance.md has them: no targets, and a row for each workload that has a rival."""
    cells = {
        workload: {figures[0].label: _measured(figures) for figures in zip(*runs, strict=True)}
        for workload, runs in runs_by_workload.items()
    }
    rivalled = [workload for workload, row in cells.items() if "hostwise ÷ Scrapy" in row]
    if rivalled:
        yield from (f"| Workload | {' | '.join(_RIVAL_COLUMNS)} |", "| --- |" + " --: |" * len(_RIVAL_COLUMNS))
        for workload in rivalled:
            row = cells.pop(workload)
            yield f"| `{workload}` | {' | '.join(row.get(label, '') for label in _RIVAL_COLUMNS.values())} |"
    for workload, row in cells.items():
        yield from ("", f"| `{workload}` | Measured |", "| --- | --: |")
        yield from (f"| {label[0].upper()}{label[1:]} | {measured} |" for label, measured in row.items())


def _measured(figures):
    """With several runs: the median and the range."""
    show, values = figures[0].show, [figure.value for figure in figures]
    spread = f" ({show(min(values))} to {show(max(values))})" if min(values) != max(values) else ""
    return show(statistics.median(values)) + spread


def machine():
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    model = next((line.partition(": ")[2] for line in lines if line.startswith("model name")), platform.machine())
    server = subprocess.run([find_server(), "--version"], capture_output=True, text=True, check=True).stdout.split()
    packages = ("hostwise", "celery", "gevent", "Scrapy", "aiohttp", "uvloop")
    return (
        f"{model}, {len(os.sched_getaffinity(0))} cores, {psutil.virtual_memory().total / 2**30:.0f} GiB, "
        f"Linux {platform.release().partition('-')[0]}, load {os.getloadavg()[0]:.1f} at the start. "
        f"Python {platform.python_version()}, {server[0]} {server[2].removeprefix('v=')}, "
        f"{', '.join(filter(None, map(_installed, packages)))}."
    )


def _installed(package):
    try:
        return f"{package} {version(package)}"
    except PackageNotFoundError:
        return None
