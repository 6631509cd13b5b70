"""Takes away other users' access to an output folder and its files."""

import os
import re
import stat
from contextlib import suppress
from pathlib import Path

# The folder may be the user's own, with other things in it.
_OURS = re.compile(
    r"(?:warc|\.writing)(?:/hostwise-.*\.warc\.gz(?:\.\w+)?|/\w{16}\.lock)?"
    r"|(?:results|queues|items|rendered|versions)(?:/[0-9a-f]{10}(?:/.*)?)?"
    r"|\.spool|state|results\.jsonl|hostwise\.log"
)


def close_to_others(root: Path) -> None:
    """A folder's mode is changed after its contents'.

    So a call that is interrupted can be repeated, and a folder that is closed already needs no walk.
    """
    with suppress(OSError):
        mode = root.stat().st_mode
        # A folder that is empty, or that anybody may write to, is as its owner wants it.
        if _close_contents(root, "") and any(root.iterdir()) and not mode & stat.S_IWOTH:
            _close(root, mode)


def _close_contents(folder: Path, prefix: str) -> bool:
    """Return whether all of them are ours."""
    is_all_ours = True
    for name in os.listdir(folder):
        path = folder / name
        if not _OURS.fullmatch(prefix + name):
            is_all_ours = False
            continue
        with suppress(OSError):  # gone meanwhile, or another user's
            mode = (path.stat() if not prefix and path.is_dir() else path.lstat()).st_mode
            if not mode & stat.S_IRWXO:
                continue
            if stat.S_ISDIR(mode) and not _close_contents(path, f"{prefix}{name}/"):
                is_all_ours = False
            elif stat.S_ISDIR(mode) or stat.S_ISREG(mode):
                _close(path, mode)
    return is_all_ours


def _close(path: Path, mode: int) -> None:
    if mode & stat.S_IRWXO:
        path.chmod(stat.S_IMODE(mode) & ~stat.S_IRWXO)
