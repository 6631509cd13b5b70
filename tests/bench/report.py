"""Figures, their targets, and the Markdown table that shows them."""

import os
import platform
import statistics
import subprocess
from dataclasses import dataclass
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

import psutil

from hostwise._runtime.embedded import find_server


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


HEADER = "| Workload | Figure | Measured | Target | Met |\n|---|---|--:|--:|---|"


def rows(workload, runs):
    """With several runs: the median and the range, and a target is met only if every run meets it."""
    for figures in zip(*runs, strict=True):
        first, values = figures[0], [figure.value for figure in figures]
        measured = first.show(statistics.median(values))
        if min(values) != max(values):
            measured += f" ({first.show(min(values))} to {first.show(max(values))})"
        met = sum(figure.is_met for figure in figures)
        verdict = "yes" if met == len(figures) else f"**{met} of {len(figures)} runs**" if met else "**no**"
        yield f"| {workload} | {first.label} | {measured} | {first.target} | {first.target and verdict} |"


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
