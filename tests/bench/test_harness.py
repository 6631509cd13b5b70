"""The benchmarks still run, and their checks can fail. Nothing here looks at speed."""

import sys

import pytest

from tests.bench.__main__ import main
from tests.bench.meter import measure
from tests.bench.plan import Plan
from tests.bench.speed import side_by_side
from tests.bench.throttled import requests_inside_retry_after
from tests.bench.web import InvalidRun, Web, serving
from tests.support.programs import require_program

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the benchmarks need Linux")

ORPHAN = """
import os, time
if os.fork() == 0:
    os.setsid()
    while time.process_time() < 0.3:
        pass
"""


def test_a_tiny_run_passes_its_checks_and_prints_a_table(capsys):
    status = main(["links", "memory", "--scale", "0.001", "--only", "hostwise"])

    printed = capsys.readouterr()
    assert status == 0, printed.err
    assert "| links | hostwise: pages per CPU-second |" in printed.out
    assert "| memory | a finished URL, after `compact` |" in printed.out


def test_real_pages_are_crawled_by_hostwise_and_by_wget():
    require_program("nginx")
    require_program("wget")
    plan = Plan(scale=0.001, crawlers=("hostwise", "wget"))

    assert "hostwise ÷ wget" in [figure.label for figure in side_by_side("manual-tls", plan)]


def test_the_peak_memory_of_a_short_lived_process_is_seen(tmp_path):
    assert measure([sys.executable, "-S", "-c", "b'x' * 200_000_000"], tmp_path).peak > 200_000_000


def test_the_cpu_of_a_process_that_outlives_its_parent_is_counted(tmp_path):
    assert measure([sys.executable, "-S", "-c", ORPHAN], tmp_path).cpu >= 0.3


def test_a_web_that_was_not_crawled_gives_no_figure(tmp_path):
    with serving(Web(2, 3), tmp_path) as server, pytest.raises(InvalidRun, match="0 of 6 pages"):
        server.check_all_fetched()


def test_only_a_request_to_the_same_host_before_the_time_is_inside_a_retry_after():
    log = [(5.0, 0, 429, 1), (5.1, 1, 200, None), (5.9, 0, 200, None), (6.0, 0, 200, None)]

    assert requests_inside_retry_after(log) == 1
