"""Handlers that workers import."""

import time
from pathlib import Path


def wait_for_file(page, options):
    Path(options["file"] + ".waiting").touch()
    gives_up_at = time.monotonic() + 120
    while not Path(options["file"]).exists() and time.monotonic() < gives_up_at:
        time.sleep(0.05)
