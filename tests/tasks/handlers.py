"""Handlers that workers import."""

import os
import time
from pathlib import Path


def wait_for_file(page, options):
    Path(options["file"] + ".waiting").touch()
    _wait_for(Path(options["file"]))


class Gated:
    """Each process leaves a file for each step, and waits for `may-handle` and `may-close` in the same folder."""

    def __init__(self, options):
        self._folder = Path(options["folder"])

    def __enter__(self):
        return self

    def __call__(self, page):
        self._note("handling")
        _wait_for(self._folder / "may-handle")

    def __exit__(self, *_):
        self._note("closing")
        _wait_for(self._folder / "may-close")
        self._note("closed")

    def _note(self, step):
        (self._folder / f"{step}-{os.getpid()}").touch()


def _wait_for(file):
    gives_up_at = time.monotonic() + 120
    while not file.exists() and time.monotonic() < gives_up_at:
        time.sleep(0.05)
