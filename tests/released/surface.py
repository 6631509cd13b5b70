"""Prints what the docs show of the hostwise that this interpreter imports: `python tests/released/surface.py`.

Each release has its file of that beside this one. Never write one again. Flags count if `--help` lists them, as the
docs say.
"""

import inspect
import json
import re
import runpy
import typing
from pathlib import Path

import typer.main

import hostwise
import hostwise_backoff
from hostwise._cli.main import cli
from hostwise._console.operations import ROUTES
from hostwise._settings.crawl_options import CrawlOptions
from hostwise._settings.model import Settings

DOCS = Path(__file__).parents[2] / "docs"


def parameters(function):
    """Each public parameter's kind and default. A positional one also has its place."""
    described = {}
    given = [parameter for parameter in inspect.signature(function).parameters.values() if parameter.name != "self"]
    for place, parameter in enumerate(given):
        if parameter.kind in (parameter.VAR_KEYWORD, parameter.VAR_POSITIONAL):
            described["**" if parameter.kind is parameter.VAR_KEYWORD else "*"] = "optional"
        elif not parameter.name.startswith("_"):
            default = "required" if parameter.default is parameter.empty else repr(parameter.default).split(" at 0x")[0]
            described[parameter.name] = default if parameter.kind is parameter.KEYWORD_ONLY else f"{place}: {default}"
    return described


def names():
    """The classes, functions and members that the reference has. A class may have any others."""
    reference = runpy.run_path(str(DOCS / "generate.py"))
    sections = dict(section.split("\n", 1) for section in reference["reference"]().split("\n### ")[1:])
    values = {f"{p.__name__}.{name}": getattr(p, name) for p in (hostwise, hostwise_backoff) for name in p.__all__}
    for name, value in (values | {f"returned {value.__name__}": value for value in reference["RETURNED"]}).items():
        if not inspect.isclass(value) or value.__name__ in (*reference["CONSTRUCTED"], "Page"):
            yield name, parameters(value.__init__ if inspect.isclass(value) else value)
        if not inspect.isclass(value):
            continue
        if issubclass(value, Exception):
            yield f"{name} is a", {base.__name__: "base" for base in value.__mro__[1:] if issubclass(base, Exception)}
        shown = re.findall(r"(?:^#### \w+\.|^\| `|^- `|`(?=\w+: ))(\w+)", sections[value.__name__], re.MULTILINE)
        members = [member for member in shown if member in (*dir(value), *getattr(value, "__dataclass_fields__", ()))]
        yield f"{name} has", dict.fromkeys(members, "member")
        for member in members:
            if inspect.isroutine(method := getattr(value, member, None)) and callable(method):
                yield f"{name}.{member}", parameters(method)


def commands(command, name="hostwise"):
    flags = {}
    for parameter in (parameter for parameter in command.params if not getattr(parameter, "hidden", False)):
        use = "required" if parameter.required else "optional" if parameter.default is None else repr(parameter.default)
        for flag in (*parameter.opts, *parameter.secondary_opts):
            flags[flag if flag.startswith("-") else "argument"] = use
    yield name, flags
    for word, inner in getattr(command, "commands", {}).items():
        if not inner.hidden:
            yield from commands(inner, f"{name} {word}")


def settings(model, name):
    plain = {}
    for key, field in model.model_fields.items():
        if hasattr(field.annotation, "model_fields"):
            yield from settings(field.annotation, f"{name} {key}")
        else:
            plain[field.alias or key] = "required" if field.is_required() else repr(field.default)
    plain.update({"user_agent": "has the version"} if "user_agent" in plain else {})
    yield name, plain


def routes():
    for path, methods in ROUTES.items():
        for method, operation in methods.items():
            yield (
                f"{method} {path}",
                {key: use for key, use in parameters(operation).items() if not use[0].isdigit() or ":" not in use},
            )


def surface():
    tables = {"HostOverride": "hosts", "Peer": "peers", "Policy": "policy", "Stage": "stage"}
    models = {"Settings": Settings, "CrawlOptions": CrawlOptions}
    models |= {name: typing.get_args(Settings.model_fields[key].annotation)[1] for name, key in tables.items()}
    return {
        **dict(names()),
        **dict(commands(typer.main.get_command(cli))),
        **{name: keys for title, model in models.items() for name, keys in settings(model, title)},
        **dict(routes()),
    }


if __name__ == "__main__":
    print("{\n" + ",\n".join(f"{json.dumps(name)}: {json.dumps(parts)}" for name, parts in surface().items()) + "\n}")
