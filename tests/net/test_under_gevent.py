"""Patching cannot be undone, so the tests of waiting run once more in a process of their own."""

import subprocess
import sys
from pathlib import Path

import pytest

from hostwise._net.failures import DeadlineExceeded
from hostwise._net.waiting import is_cooperative
from tests.net.test_users_adapters import Wrapping
from tests.net.wire import CLOSE, drip

PATCHED_PYTEST = "from gevent import monkey; monkey.patch_all(); import pytest; raise SystemExit(pytest.main())"


def test_the_client_works_under_gevent():
    here = Path(__file__)
    tests = [here.with_name("test_client.py"), f"{here}::test_gevent_stops_any_adapter_at_the_deadline"]
    tests += [f"{here.with_name('test_framing.py')}::test_bytes_that_come_while_idle_never_reach_the_next_url"]
    command = [sys.executable, "-c", PATCHED_PYTEST, "-q", "-p", "no:cacheprovider", "-k", "not subclass", *tests]
    run = subprocess.run(command, capture_output=True, text=True, check=False)
    assert run.returncode == 0, run.stdout + run.stderr
    assert "skipped" not in run.stdout


@pytest.mark.skipif(not is_cooperative(), reason="runs in the patched process")
def test_gevent_stops_any_adapter_at_the_deadline(new_client, serve):
    server = serve([b"HTTP/1.1 200 OK\r\nA: ", *drip(b"x" * 100_000), CLOSE])
    with pytest.raises(DeadlineExceeded):
        new_client(Wrapping, deadline=0.3).get(server.url(), max_body=100)
