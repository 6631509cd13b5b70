"""Programs that tests run in a process of their own, to limit it, kill it or patch it with gevent."""

import subprocess
import sys
import textwrap
from pathlib import Path

ROOT = Path(__file__).parents[2]
_PATCH = "from gevent import monkey; monkey.patch_all()\n"
_IMPORTS = """
import os, sys
from hostwise._errors import StorageError
from hostwise._archive.blobs import open_blobs
from hostwise._archive.reader import open_response
from hostwise._archive.writer import open_warc_writer
from tests.files.samples import capture
"""


def command(program, *arguments, gevent=False):
    return [sys.executable, "-c", _PATCH * gevent + _IMPORTS + textwrap.dedent(program), *map(str, arguments)]


def output_of(program, *arguments, gevent=False):
    done = subprocess.run(command(program, *arguments, gevent=gevent), cwd=ROOT, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout
