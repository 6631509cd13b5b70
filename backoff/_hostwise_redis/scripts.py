"""Lua scripts, one file an operation. Three kinds of comment line are directives:

    -- args: host, wait:number, is_first:flag, handler:optional
    -- rest: changes(id, wait:number)
    -- include: gate

`args` makes a Lua local of each name, and Python passes each by keyword. A flag is a bool on both sides, and an
optional string is None in Python and nil in Lua. `rest` names one last argument of any length: `hosts` is a list of
strings, and `changes(id, wait:number)` is a list of tuples in Python and of tables with those fields in Lua.
`include` pulls in `shared/gate.lua`, from each folder that has one.
"""

import hashlib
import math
import re
import secrets
from functools import cache
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

Argument = str | bytes | int | float

_OWN_FOLDER = Path(__file__).parent / "lua"
_INCLUDE = re.compile(r"^-- include: (\w+)$", re.MULTILINE)
_ARGS = re.compile(r"^-- args: (.+)$", re.MULTILINE)
_REST = re.compile(r"^-- rest: (\w+)(?:\((.+)\))?$", re.MULTILINE)
_READERS = {"": "{0}", "number": "tonumber({0})", "flag": "{0} == '1'", "optional": "{0} ~= '' and {0} or nil"}


class Script:
    """Calling it describes one run on the partition whose keys start with `prefix`."""

    def __init__(self, name: str, text: str) -> None:
        self.name = name
        self._kinds = _declared(", ".join(_ARGS.findall(text)))
        rest = _REST.search(text)
        self._rest: str | None = rest[1] if rest else None
        self._fields = _declared(rest[2] or "") if rest else {}
        self._names = {*self._kinds, *filter(None, [self._rest])}
        self.source = self._declarations() + text
        self.sha = hashlib.sha1(self.source.encode(), usedforsecurity=False).hexdigest()

    def __call__(self, prefix: str, /, **arguments: Any) -> "Call":
        if arguments.keys() != self._names:
            raise TypeError(f"{self.name}.lua takes {sorted(self._names)}, not {sorted(arguments)}")
        words = [_word(arguments[name]) if kind else arguments[name] for name, kind in self._kinds.items()]
        if self._rest:
            rest = chain.from_iterable(arguments[self._rest]) if self._fields else arguments[self._rest]
            words += map(_word, rest) if any(self._fields.values()) else rest
        return Call(self, ("EVALSHA", self.sha, 1, prefix, *words))

    def _declarations(self) -> str:
        """All on the first line, so that Redis's line numbers stay those of the text."""
        named = enumerate(self._kinds.items(), 1)
        lua = [f"local {name} = {_READERS[kind].format(f'ARGV[{i}]')};" for i, (name, kind) in named]
        if self._rest:
            fields = enumerate(self._fields.items())
            row = ", ".join(f"{name} = {_READERS[kind].format(f'ARGV[i + {i}]')}" for i, (name, kind) in fields)
            loop = f"for i = {len(self._kinds) + 1}, #ARGV, {len(self._fields) or 1}"
            item = f"{{{row}}}" if row else "ARGV[i]"
            lua.append(f"local {self._rest} = {{}}; {loop} do {self._rest}[#{self._rest} + 1] = {item} end")
        return " ".join([*lua, ""])


class Call(NamedTuple):
    script: Script
    command: tuple[Argument, ...]


def load_script(name: str, *folders: Path) -> Script:
    included: set[str] = set()
    folders = (*folders, _OWN_FOLDER)

    def include(match: re.Match[str]) -> str:
        if match[1] in included:
            return ""
        included.add(match[1])
        return _INCLUDE.sub(include, _text_of(f"shared/{match[1]}", folders))

    return Script(name, _INCLUDE.sub(include, "-- include: prelude\n" + _text_of(name, folders)))


@cache
def _text_of(name: str, folders: tuple[Path, ...]) -> str:
    if not (paths := [path for folder in folders if (path := folder / f"{name}.lua").exists()]):
        raise FileNotFoundError(f"there is no {name}.lua")
    return "".join(path.read_text("utf-8") for path in paths)


def milliseconds(seconds: float) -> int:
    """Round up, so that nothing comes due early."""
    return math.ceil(seconds * 1000)


def new_call_id() -> str:
    """Names one call for `once` in shared/prelude.lua."""
    return secrets.token_hex(8)


def _declared(names: str) -> dict[str, str]:
    return {name: kind for name, _, kind in (word.strip().partition(":") for word in names.split(",")) if name}


def _word(value: Argument | None) -> Argument:
    return "" if value is None or value is False else 1 if value is True else value
