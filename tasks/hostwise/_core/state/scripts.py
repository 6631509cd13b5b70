"""Loads the Lua scripts of the core and of the slices."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from _hostwise_redis.database import Database
from _hostwise_redis.scripts import Argument, Call, Script, load_script
from hostwise._slices import SLICES
from hostwise_backoff._inner import LUA_FOLDER

_FOLDERS = (Path(__file__).with_name("lua"), *(Path(__file__).parents[2] / name / "lua" for name in SLICES), LUA_FOLDER)


def script(name: str) -> Script:
    return load_script(name, *_FOLDERS)


_WRITE = script("write")


def write(database: Database, verb: str, key: str, *words: Argument) -> Any:
    """One command on a key of the deployment, for what must work when Redis is out of memory."""
    return database.run(write_call(database, verb, key, *words))


def write_call(database: Database, verb: str, key: str, *words: Argument) -> Call:
    return _WRITE(database.meta, verb=verb, key=key.removeprefix(database.meta), words=words)


def pairs(flat: Sequence[Any]) -> dict[Any, Any]:
    """A hash as a script returns it: name, value, name, value."""
    return dict(zip(flat[::2], flat[1::2], strict=True))
