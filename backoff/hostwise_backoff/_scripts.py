"""Loads this package's Lua scripts."""

from pathlib import Path

from _hostwise_redis.scripts import Script, load_script

LUA_FOLDER = Path(__file__).with_name("lua")


def script(name: str) -> Script:
    return load_script(name, LUA_FOLDER)
