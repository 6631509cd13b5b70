"""Lua scripts, one file an operation. A line `-- include: name` pulls in `shared/name.lua`."""

import hashlib
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

Argument = str | bytes | int | float

_OWN_FOLDER = Path(__file__).parent / "lua"
_INCLUDE = re.compile(r"^-- include: (\w+)$", re.MULTILINE)


@dataclass(frozen=True, slots=True)
class Script:
    name: str
    source: str = field(repr=False)
    sha: str

    def __call__(self, prefix: str, *arguments: Argument) -> "Call":
        """Describe one run on the partition whose keys start with `prefix`."""
        return Call(self, ("EVALSHA", self.sha, 1, prefix, *arguments))


class Call(NamedTuple):
    script: Script
    command: tuple[Argument, ...]


def load_script(name: str, folder: Path = _OWN_FOLDER) -> Script:
    included: set[str] = set()

    def include(match: re.Match[str]) -> str:
        if match[1] in included:
            return ""
        included.add(match[1])
        places = (place / "shared" / f"{match[1]}.lua" for place in (folder, _OWN_FOLDER))
        return _INCLUDE.sub(include, next(path for path in places if path.exists()).read_text("utf-8"))

    source = _INCLUDE.sub(include, "-- include: prelude\n" + (folder / f"{name}.lua").read_text("utf-8"))
    return Script(name, source, hashlib.sha1(source.encode(), usedforsecurity=False).hexdigest())
