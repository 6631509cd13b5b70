"""Writes reference/python.md from the docstrings, and keys.md from the declarations of keys."""

import ast
import inspect
import re
import textwrap
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import hostwise
import hostwise.testing
import hostwise_backoff
from hostwise._api.doctor import Finding
from hostwise._core.slices import registered
from hostwise._core.state.keys import KEYS
from hostwise._model.reports import Explanation, Failure, Host, Incident, MarkedUrl, Pause, WarcRecord
from hostwise_backoff._inner import HostRule

INTRODUCTION = """# Python reference

<!-- Made from the docstrings by docs/generate.py. Edit those, and run it. -->

A duration is seconds, a `timedelta`, or text such as `"5m"`. Values that you get back are for reading, and may gain
fields. You construct only a `Request`, a `Decision` and, in tests, a `Page`, a `Result` or a `Change`."""

ABOUT_KEYS = """# Redis keys

<!-- Made from `_core/state/keys.py` and each `slice.py` by docs/generate.py. Edit those, and run it. -->

A key starts with `hw1:{<partition>}:`, or with `hw1:{meta}:` where the table says `meta:`. `<crawl>` is a crawl's id,
and `<id>` a request's. [Stored formats](storage.md) explains the rest."""

FIRST = ["install", "Crawler", "Crawl", "Request", "Result", "Ticket", "Page", "Decision"]
CONSTRUCTED = {"Crawler", "FastAdapter", "PoliteAdapter", "Request", "SharedHosts", "wait_for_host"}
CONSTRUCTED |= {"Harness", "Site"}
RETURNED = [Explanation, Failure, Finding, Host, HostRule, Incident, MarkedUrl, Pause, WarcRecord]


def reference() -> str:
    sections = {
        "hostwise": [getattr(hostwise, name) for name in dict.fromkeys(FIRST + hostwise.__all__)],
        "hostwise_backoff": [getattr(hostwise_backoff, name) for name in hostwise_backoff.__all__],
        "hostwise.testing": [
            getattr(hostwise.testing, name) for name in hostwise.testing.__all__ if not name.isupper()
        ],
        "Other returned values": RETURNED,
    }
    parts = [INTRODUCTION, "\n".join(f"- **{title}:** {contents(values)}" for title, values in sections.items())]
    for title, values in sections.items():
        parts += [f"## {title}", *(part for value in values for part in entry(value))]
    return "\n\n".join(part for part in parts if part) + "\n"


def keys() -> str:
    parts = [ABOUT_KEYS]
    for owner, declared in {"Core": KEYS, **{feature.__name__: feature.keys for feature in registered()}}.items():
        rows = [f"| `{key.pattern}` | {key.type}{', expires' * key.expires} | {key.holds} |" for key in declared]
        parts += [f"## {owner}", "\n".join(["| Key | Type | Holds |", "| --- | --- | --- |", *rows])]
    return "\n\n".join(parts) + "\n"


def contents(values: list[Any]) -> str:
    return ", ".join(f"[{value.__name__}](#{value.__name__.lower()})" for value in values)


def entry(value: Any) -> Iterator[str]:
    yield f"### {value.__name__}"
    if inspect.isfunction(value):
        yield from (signature(value.__name__, value), *prose(docstring(value)))
        return
    if issubclass(value, Exception):
        yield f"A subclass of {' and '.join(f'`{base.__name__}`' for base in value.__bases__)}."
    elif value.__name__ in CONSTRUCTED:
        yield f"`{value.__name__}{arguments(value.__init__)}`"
    text = docstring(value)
    yield from prose(text)
    if "Attributes:" not in text and value is not hostwise.Decision and (fields := field_types(value)):
        yield "Fields: " + ", ".join(f"`{name}: {kind}`" for name, kind in fields.items()) + "."
    if value is hostwise.Crawler:
        yield from prose(docstring(value.__init__))
    for name, member in vars(value).items():
        if not name.startswith("_"):
            yield from method(value, name, member)


def method(owner: type, name: str, member: Any) -> Iterator[str]:
    if isinstance(member, property | cached_property):
        getter = member.fget if isinstance(member, property) else member.func
        yield from (f"#### {owner.__name__}.{name}", *prose(docstring(getter)))
    elif inspect.isfunction(function := getattr(member, "__func__", member)) and function.__doc__:
        yield from (f"#### {owner.__name__}.{name}", signature(name, function), *prose(docstring(function)))


def definition(value: Any) -> Any:
    """The source says what the author wrote, and says it alike on every version of Python."""
    return ast.parse(textwrap.dedent(inspect.getsource(value))).body[0]


def docstring(value: Any) -> str:
    return ast.get_docstring(definition(value)) or ""


def field_types(value: type) -> dict[str, str]:
    fields = [node for node in definition(value).body if isinstance(node, ast.AnnAssign)]
    named = {ast.unparse(field.target): ast.unparse(field.annotation) for field in fields}
    return named if hasattr(value, "__dataclass_fields__") else {}


def signature(name: str, function: Any) -> str:
    returns = ast.unparse(definition(function).returns).strip("'")
    return f"`{name}{arguments(function)}{'' if returns == 'None' else f' -> {returns}'}`"


def arguments(function: Any) -> str:
    """Their names and defaults. Their types would bury those."""
    given = inspect.signature(function).parameters.values()
    bare = [one.replace(annotation=one.empty) for one in given if one.name not in ("self", "cls")]
    return re.sub(r"<.*? at 0x\w+>", "...", str(inspect.Signature(bare)))


def prose(text: str) -> Iterator[str]:
    """Its paragraphs, with an `Args:` or `Attributes:` section as a table."""
    for paragraph in text.split("\n\n"):
        heading, _, rest = paragraph.partition("\n")
        if column := {"Args:": "Argument", "Attributes:": "Attribute"}.get(heading):
            rows = [" ".join(row.split()).partition(": ") for row in re.split(r"\n(?=\S)", textwrap.dedent(rest))]
            lines = [f"| `{name}` | {meaning} |" for name, _, meaning in rows]
            yield "\n".join([f"| {column} | Meaning |", "| --- | --- |", *lines])
        else:
            yield paragraph


if __name__ == "__main__":
    (Path(__file__).parent / "reference/python.md").write_text(reference())
    Path(__file__).with_name("keys.md").write_text(keys())
