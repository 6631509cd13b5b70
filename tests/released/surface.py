"""Prints the public surface of the hostwise that this interpreter imports: `python tests/released/surface.py`.

b8850f2.json is what it printed for that release. Never write that file again: a new release gets one beside it.
"""

import dataclasses
import inspect
import json
import typing

import typer.main

import hostwise
import hostwise_backoff
from hostwise._cli.main import cli
from hostwise._console.operations import ROUTES
from hostwise._settings.crawl_options import CrawlOptions
from hostwise._settings.model import Settings

try:
    from hostwise._model import reports
except ImportError:
    from hostwise._api import reports

RETURNED = ("WarcRecord", "Failure", "Host", "Incident", "MarkedUrl", "Explanation")


def parameters(function):
    """Each public parameter's kind and default. A positional one also has its place."""
    described = {}
    for place, parameter in enumerate(inspect.signature(function).parameters.values()):
        if parameter.kind in (parameter.VAR_KEYWORD, parameter.VAR_POSITIONAL):
            described["**" if parameter.kind is parameter.VAR_KEYWORD else "*"] = "optional"
        elif not parameter.name.startswith("_"):
            default = "required" if parameter.default is parameter.empty else repr(parameter.default).split(" at 0x")[0]
            described[parameter.name] = default if parameter.kind is parameter.KEYWORD_ONLY else f"{place}: {default}"
    return described


def names():
    values = {f"{p.__name__}.{name}": getattr(p, name) for p in (hostwise, hostwise_backoff) for name in p.__all__}
    for name, value in (values | {f"returned {name}": getattr(reports, name) for name in RETURNED}).items():
        if not inspect.isclass(value):
            yield name, parameters(value)
            continue
        yield f"{name} is a", {base.__name__: "base" for base in value.__mro__ if not base.__name__.startswith("_")}
        fields = [field.name for field in dataclasses.fields(value)] if dataclasses.is_dataclass(value) else []
        own = [member for base in value.__mro__ if base.__module__.startswith("hostwise") for member in vars(base)]
        yield f"{name} has", {member: "member" for member in (*fields, *own) if not member.startswith("_")}
        for member in own:
            # Users never construct a Crawl, nor the values that methods return.
            is_constructor = (
                member == "__init__" and value is not hostwise.Crawl and (value is hostwise.Page or not fields)
            )
            if (is_constructor or not member.startswith("_")) and callable(getattr(value, member)):
                yield f"{name}.{member}", parameters(getattr(value, member))


def commands(command, name="hostwise"):
    flags = {}
    for parameter in command.params:
        use = "required" if parameter.required else "optional" if parameter.default is None else repr(parameter.default)
        for flag in (*parameter.opts, *parameter.secondary_opts):
            flags[flag if flag.startswith("-") else "argument"] = use
    yield name, flags
    for word, inner in getattr(command, "commands", {}).items():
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
