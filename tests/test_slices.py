"""Deleting a slice's folder and its registration leaves a crawler that works."""

import contextlib
import io
import os
import shutil
import subprocess
import sys
from pathlib import Path

from hostwise._slices import SLICES

ROOT = Path(__file__).parents[1]
FEATURES = (*SLICES, "_peers")
STATE_TESTS = ["tests/state/test_queues.py", "tests/state/test_groups.py"]


def pytest_generate_tests(metafunc):
    """In place of a mark, so that the crawl's process need not import pytest."""
    metafunc.parametrize("removed", [FEATURES, *((name,) for name in SLICES)], ids="".join)


def test_the_core_works_without(removed, tmp_path):
    source = shutil.copytree(ROOT / "tasks/hostwise", tmp_path / "source/hostwise")
    for name in removed:
        shutil.rmtree(source / name)
    (source / "_slices.py").write_text(f"SLICES = {tuple(name for name in SLICES if name not in removed)}")
    environment = os.environ | {"PYTHONPATH": str(source.parent)}

    def run(*arguments):
        done = subprocess.run([sys.executable, *arguments], cwd=ROOT, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr

    run("-m", "tests.test_slices", tmp_path)
    if removed == FEATURES:
        run("-m", "pytest", "-qx", "-p", "no:cacheprovider", f"--basetemp={tmp_path / 'tests'}", *STATE_TESTS)


def crawl_in(folder):
    """Runs test_core.py with as few processes as will do: this one is the supervisor and the command too."""
    import hostwise
    from hostwise._cli.main import cli
    from hostwise._worker.workers import worker_programs
    from tests.crawling.test_core import test_a_crawl_is_fetched_refreshed_read_and_deleted as crawl
    from tests.support.fleet import fleet_of
    from tests.support.web import sites

    def command(*arguments):
        with contextlib.redirect_stdout(io.StringIO()) as output:
            cli(arguments, standalone_mode=False)
        return subprocess.CompletedProcess(arguments, 0, output.getvalue())

    assert Path(hostwise.__file__).is_relative_to(folder)
    with fleet_of(folder, workers=0) as fleet, sites() as site, contextlib.chdir(folder):
        deployment, fleet.cli = fleet.crawler._deployment, command
        deployment.supervise(worker_programs(deployment.settings), logs_to_file=False, grace=5)
        crawl(lambda: fleet, site)


if __name__ == "__main__":
    crawl_in(Path(sys.argv[1]))
