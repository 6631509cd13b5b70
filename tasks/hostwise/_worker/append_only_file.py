"""The embedded server's append-only file: its repair after a power cut, and the removal of its history."""

import logging
import os
import shutil
import time
from pathlib import Path

from redis import Redis
from redis.exceptions import ResponseError

from hostwise._errors import HostwiseError

log = logging.getLogger("hostwise")

_BLOCK = 1 << 20
# A command ends with a line break, but in Redis 6 the file may end with a checksum, which may end with a zero.
_FEWEST_ZEROS = 4
# Our copies, what a rewrite that was killed leaves behind, and the parts of the file itself.
_HOLD_HISTORY = ("*.damaged", "temp-*", "appendonlydir/*.aof", "appendonlydir/*.rdb")


def cut_zero_tails(folder: Path) -> None:
    """After a power cut the file may have its length, but zeros for its last blocks. No server may be using `folder`.

    Redis refuses zeros, but drops a last command that is cut short.
    """
    for path in (*folder.glob("appendonly.aof"), *folder.glob("appendonlydir/*.incr.aof")):
        size = path.stat().st_size
        zeros = size - _end_of_data(path, size)
        if zeros >= _FEWEST_ZEROS:
            copy = shutil.copy(path, folder / f"{path.name}.{time.strftime('%Y%m%dT%H%M%S')}.damaged")
            os.truncate(path, size - zeros)
            log.warning("cut %d zero bytes, as a power cut leaves them, off %s; a copy is at %s", zeros, path, copy)


def drop_history(client: Redis, folder: Path) -> None:
    """Return once no file in `folder` holds anything that had been deleted or replaced before the call."""
    while True:
        # A rewrite that is under way works from older data, so it does not count.
        _await_rewrite(client)
        earlier = [path for pattern in _HOLD_HISTORY for path in folder.glob(pattern)]
        try:
            client.bgrewriteaof()
            break
        except ResponseError as error:
            if "in progress" not in str(error):
                raise
    if _await_rewrite(client) != "ok":
        raise HostwiseError(f"the rewrite failed (see {folder / 'redis.log'})")
    in_use = {word for manifest in folder.glob("appendonlydir/a*.manifest") for word in manifest.read_text().split()}
    for path in earlier:
        if path.name not in in_use:
            path.unlink(missing_ok=True)


def _await_rewrite(client: Redis) -> str:
    """Return how the last one ended."""
    while True:
        status = client.info("persistence")
        if not (status["aof_rewrite_in_progress"] or status["aof_rewrite_scheduled"]):
            return str(status["aof_last_bgrewrite_status"])
        time.sleep(0.02)


def _end_of_data(path: Path, end: int) -> int:
    with path.open("rb") as file:
        while end:
            start = file.seek(max(0, end - _BLOCK))
            if data := file.read(end - start).rstrip(b"\0"):
                return start + len(data)
            end = start
    return 0
