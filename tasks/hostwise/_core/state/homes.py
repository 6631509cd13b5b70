"""Notices that an embedded state's folder has been moved or copied, and corrects what it remembers of its roots."""

import json
import os
import socket
from contextlib import suppress
from pathlib import Path

import msgspec

from _hostwise_redis.database import Database
from hostwise._core.state.keys import crawl_folders
from hostwise._core.state.roots import RootKeys


class _Home(msgspec.Struct, frozen=True):
    state_folder: str
    inode: int = 0  # A rename keeps it, and so does a mount at another path. A copy does not.
    machine: str = ""
    address: str = ""  # of the server, which is new at each start


def settle_in(database: Database, state_folder: Path) -> None:
    """Correct the state's roots if its folder has moved.

    Every process calls this before it touches a file. The change is atomic, and is made only once.
    """
    keys, out = RootKeys(database), state_folder.parent.resolve()
    here = _Home(str(out / state_folder.name), state_folder.stat().st_ino, socket.gethostname(), database.address)
    reading = database.redis.pipeline().get(keys.home).hgetall(keys.roots).smembers(keys.inherited)
    stored, endpoints, inherited = reading.execute()
    before = msgspec.json.decode(stored, type=_Home) if stored else None
    if before == here:
        return
    roots = {location.decode(): endpoint for location, endpoint in endpoints.items()}
    before = before or _home_among([*roots, *_last_runs_out(state_folder)], here) or here
    was_out, is_copy = Path(before.state_folder).parent, _is_copy(before, here)
    has_left = was_out != out and not _is_same(before.state_folder, here.state_folder)

    change = database.redis.pipeline().set(keys.home, msgspec.json.encode(here)).delete(keys.servers)
    for member in inherited if has_left else ():
        if member.decode().partition(" ")[2] in (str(out), str(state_folder.parent)):
            change.srem(keys.inherited, member)  # The copy has taken its original's place.
    shared = []
    for location, endpoint in roots.items():
        path = None if "://" in location else Path(location).resolve()
        if path and has_left and path.is_relative_to(was_out):
            moved = out / path.relative_to(was_out)
            change.hdel(keys.roots, location).hset(keys.roots, str(moved), endpoint)
            if is_copy and any(_is_same(path / folder, moved / folder) for folder in crawl_folders()):
                shared += [str(moved), str(state_folder.parent)]  # through a symbolic link
        elif is_copy and not (path and path.is_relative_to(out)):
            change.hdel(keys.roots, location)
            shared.append(location)
    for crawl_id in database.redis.hkeys(f"{database.meta}crawl_names") if shared else ():
        change.sadd(keys.inherited, *(f"{crawl_id.decode()} {location}" for location in shared))
    change.execute()


def _home_among(locations: list[str], here: _Home) -> _Home | None:
    """Guess the home of a state that has recorded none.

    If one of its roots holds another embedded state, it was copied from there.
    """
    folders = (
        Path(location).resolve() / Path(here.state_folder).name for location in locations if "://" not in location
    )
    return next((_Home(str(folder), machine=here.machine) for folder in folders if _is_another(folder, here)), None)


def _last_runs_out(state_folder: Path) -> list[str]:
    """The output folder of the last `hostwise crawl`. For a state whose files are on S3, nothing else names it."""
    try:
        run = json.loads((state_folder / "last-run.json").read_text())
    except (OSError, ValueError):
        return []
    return [os.path.join(run["folder"], run["common"]["out"] or "out")]


def _is_copy(before: _Home, here: _Home) -> bool:
    """On another machine the original cannot be looked for, so it is taken to be still there."""
    if before.inode != here.inode:
        return before.machine != here.machine or _is_another(Path(before.state_folder), here)
    with suppress(OSError):  # A snapshot of a file system has the same inodes as its original.
        return os.stat(before.state_folder).st_ino == here.inode and _is_another(Path(before.state_folder), here)
    return False


def _is_another(state_folder: Path, here: _Home) -> bool:
    try:
        (state_folder / "users.lock").stat()
    except PermissionError:
        return True
    except OSError:
        return False
    return not _is_same(state_folder, here.state_folder)


def _is_same(one: str | Path, other: str | Path) -> bool:
    try:
        return os.path.samefile(one, other)
    except OSError:
        return False
