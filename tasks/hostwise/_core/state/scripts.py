"""Loads this package's Lua scripts."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from hostwise_backoff._inner import Script, load_script

# How a value of urls:<crawl> starts; see shared/ledger.lua.
WAITING, FINISHED, SET_ASIDE = b"W", b"F", b"S"


def script(name: str) -> Script:
    return load_script(name, Path(__file__).parent / "lua")


def pairs(flat: Sequence[Any]) -> dict[Any, Any]:
    """A hash as a script returns it: name, value, name, value."""
    return dict(zip(flat[::2], flat[1::2], strict=True))
