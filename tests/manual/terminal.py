"""Types a page's commands into a shell, as its reader would."""

import os
import re
import subprocess
import sys
from pathlib import Path

from tests.support.fleet import ENVIRONMENT
from tests.support.processes import running

_VARYING = [
    (r"(\d{4}-\d\d-\d\d[ T])?\d\d:\d\d:\d\d(\.\d+)?", "<time>"),
    (r"\b\d+(\.\d+)?m?s\b", "<duration>"),
]


def matches(shown, printed):
    """Whether the output is the one shown, apart from times. `...` stands for anything."""
    for pattern, mask in _VARYING:
        shown, printed = re.sub(pattern, mask, shown), re.sub(pattern, mask, printed)
    parts = re.split(r"^\.\.\.$\n?|\.\.\.", shown, flags=re.MULTILINE)
    return bool(re.fullmatch(".*".join(map(re.escape, parts)) + "\n?", printed.rstrip("\n") + "\n", re.DOTALL))


def exchanges(text):
    """The commands of a `console` block, each with the output that is shown below it."""
    return [exchange.partition("\n")[::2] for exchange in re.split(r"^\$ ", text, flags=re.MULTILINE)[1:]]


class Terminal:
    def __init__(self, stack, folder, **variables):
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        self._stack, self._options = stack, {"cwd": folder, "env": {**ENVIRONMENT, "PATH": path, **variables}}

    def start(self, command):
        """For a command that ends in `&`. It stops with the test."""
        self._stack.enter_context(running(["bash", "-c", f"exec {command.removesuffix('&')}"], **self._options))

    def run(self, command, check=True):
        shell = ["bash", "-o", "pipefail", "-c", command]
        done = subprocess.run(shell, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **self._options)
        assert done.returncode == 0 or not check, f"$ {command}\n{done.stdout}"
        return done.stdout
