"""Creates files and folders that other users cannot read. The group may, and the process's umask is never changed."""

import os
import stat
from contextlib import suppress
from pathlib import Path

_Path = str | os.PathLike[str]


def private_opener(path: _Path, flags: int, *, dir_fd: int | None = None) -> int:
    """An `opener` for `open`. A file that exists already is closed to other users too."""
    parent = _parent_of(path, dir_fd)
    descriptor = os.open(path, flags, _mode_in(parent) & 0o666, dir_fd=dir_fd)
    with suppress(OSError):  # It is another user's, or the file system has no modes.
        file = os.fstat(descriptor)
        if stat.S_ISREG(file.st_mode):
            mode = file.st_mode & ~stat.S_IRWXO | (0 if file.st_size else _group_needs(file, parent) & 0o666)
            if mode != file.st_mode:
                os.fchmod(descriptor, stat.S_IMODE(mode))
    return descriptor


def make_private_folder(path: _Path, *, dir_fd: int | None = None) -> None:
    """A folder that is there already is left as it is."""
    parent = _parent_of(path, dir_fd)
    try:
        os.mkdir(path, _mode_in(parent), dir_fd=dir_fd)
    except FileExistsError:
        if stat.S_ISDIR(os.stat(path, dir_fd=dir_fd).st_mode):
            return
        raise
    with suppress(OSError):
        folder = os.stat(path, dir_fd=dir_fd)
        if _group_needs(folder, parent) & ~folder.st_mode:
            os.chmod(path, stat.S_IMODE(folder.st_mode) | stat.S_IRWXG, dir_fd=dir_fd)


def make_private_folders(path: Path) -> None:
    """With the folders above it that are missing."""
    if not path.is_dir():
        if path.parent != path:
            make_private_folders(path.parent)
        make_private_folder(path)


def _parent_of(path: _Path, dir_fd: int | None) -> os.stat_result:
    return os.stat(os.path.dirname(path) or ".", dir_fd=dir_fd)


def _is_shared(folder: os.stat_result) -> bool:
    """Whether it is set up for a group to write to. One that anybody can write to, such as /tmp, names no group."""
    mode = folder.st_mode
    return bool(mode & stat.S_IWGRP and (mode & stat.S_ISGID or not mode & stat.S_IWOTH))


def _mode_in(folder: os.stat_result) -> int:
    return 0o770 if _is_shared(folder) else 0o750


def _group_needs(new: os.stat_result, parent: os.stat_result) -> int:
    """One worker's umask must not lock the others out of a shared folder.

    A umask that keeps the group out altogether yields only to a setgid folder, which nobody has by accident.
    """
    is_meant = parent.st_mode & stat.S_ISGID or new.st_mode & stat.S_IRGRP
    return stat.S_IRWXG if _is_shared(parent) and new.st_gid == parent.st_gid and is_meant else 0
