"""pywb and wacz, which live in a virtual environment of their own because they need AGPL code."""

import contextlib
import subprocess
from pathlib import Path

from tests.files.children import ROOT
from tests.support.processes import eventually, free_port, is_listening, running
from tests.support.programs import require_program


def run_tool(name, *arguments, **options):
    done = subprocess.run([_tool(name), *arguments], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@contextlib.contextmanager
def replaying(wacz, folder):
    """Yields the address of a collection that holds the file's records, under the file's own index."""
    run_tool("wb-manager", "init", "crawl", cwd=folder)
    run_tool("wb-manager", "add", "--unpack-wacz", "crawl", wacz, cwd=folder)
    port = free_port()
    with running([_tool("wayback"), "--bind", "127.0.0.1", "--port", port], cwd=folder) as process:
        eventually(lambda: process.poll() is not None or is_listening(port), timeout=90)
        yield f"http://127.0.0.1:{port}/crawl"


def _tool(name):
    return Path(require_program("wacz", str(ROOT / ".tools/replay/bin"))).with_name(name)
