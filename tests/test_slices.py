"""Deleting a slice's folder and its registration leaves a crawler that works."""

import os
import shutil
import subprocess
import sys

import pytest

from hostwise._slices import SLICES
from tests.support.fleet import ROOT

FEATURES = (*SLICES, "_peers")
A_CRAWL = ["tests/crawling/test_core.py"]
CORE_TESTS = [*A_CRAWL, "tests/crawling/test_decisions.py", "tests/state/test_queues.py", "tests/state/test_groups.py"]


@pytest.mark.parametrize("removed", [FEATURES, *((name,) for name in SLICES)], ids="".join)
def test_the_core_works_without(removed, tmp_path):
    source = shutil.copytree(ROOT / "tasks/hostwise", tmp_path / "source/hostwise")
    for name in removed:
        shutil.rmtree(source / name)
    (source / "_slices.py").write_text(f"SLICES = {tuple(name for name in SLICES if name not in removed)}")
    environment = os.environ | {"PYTHONPATH": str(source.parent)}

    def run(*arguments):
        return subprocess.run([sys.executable, *arguments], cwd=ROOT, env=environment, capture_output=True, text=True)

    assert run("-c", "import hostwise; print(hostwise.__file__)").stdout.startswith(str(source))
    tests = CORE_TESTS if removed == FEATURES else A_CRAWL
    done = run("-m", "pytest", "-qx", "-p", "no:cacheprovider", f"--basetemp={tmp_path / 'tests'}", *tests)
    assert done.returncode == 0, done.stdout
