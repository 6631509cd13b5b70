"""Repairs what a power cut does to Redis's append-only file: its length is stored, and its last blocks are not."""

import logging
import os
import shutil
import time
from pathlib import Path

log = logging.getLogger("hostwise")

_BLOCK = 1 << 20
# A command ends with a line break, but in Redis 6 the file may end with a checksum, which may end with a zero.
_FEWEST_ZEROS = 4


def cut_zero_tails(folder: Path) -> None:
    """Redis refuses zeros, but drops a last command that is cut short. No server may be using `folder`."""
    for path in (*folder.glob("appendonly.aof"), *folder.glob("appendonlydir/*.incr.aof")):
        size = path.stat().st_size
        zeros = size - _end_of_data(path, size)
        if zeros >= _FEWEST_ZEROS:
            copy = shutil.copyfile(path, folder / f"{path.name}.{time.strftime('%Y%m%dT%H%M%S')}.damaged")
            os.truncate(path, size - zeros)
            log.warning("cut %d zero bytes, as a power cut leaves them, off %s; a copy is at %s", zeros, path, copy)


def _end_of_data(path: Path, end: int) -> int:
    with path.open("rb") as file:
        while end:
            start = file.seek(max(0, end - _BLOCK))
            if data := file.read(end - start).rstrip(b"\0"):
                return start + len(data)
            end = start
    return 0
