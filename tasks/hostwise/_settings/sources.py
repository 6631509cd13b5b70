"""Where settings come from: flags, then the environment, then hostwise.toml."""

import difflib
import json
import os
import re
import sys
import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, TypeVar, get_args, get_origin

from pydantic import BaseModel, ValidationError

from hostwise._errors import UsageError
from hostwise._settings.model import Settings, given
from hostwise._settings.per_host import normalize_pattern
from hostwise._web.text_files import encoding_of

# A supervisor hands its settings to its workers here, not in arguments, which every user of a machine can read.
INHERITED = "_HOSTWISE_SETTINGS"
# Set by `hostwise.testing.Harness`: the inherited settings replace all others, so no test reaches a real deployment.
UNDER_TEST = "_HOSTWISE_UNDER_TEST"

_LARGEST_FILE = 16 * 1024 * 1024
_PREFIX = "HOSTWISE_"
_CONFIG_VARIABLE = "HOSTWISE_CONFIG"
# Kubernetes sets these for a Service whose name starts with "hostwise".
_SERVICE_VARIABLE = re.compile(r"(?!.*__)HOSTWISE_(\w+_)?(SERVICE_\w+|PORT(_\d\w+)?)")
_SECRET_KEYS = {"redis", "broker", "headers", "auth", "proxy", "options", "url", "peers", "token", "peer_token"}
_SECRET_KEYS |= {"api_token", "key", "other_keys"}  # someone may give a key in place of its path

_Model = TypeVar("_Model", bound=BaseModel)
Tree = dict[str, Any]


def load_settings(config: str | os.PathLike[str] | None = None, overrides: Mapping[str, Any] | None = None) -> Settings:
    if UNDER_TEST in os.environ and os.environ.get(INHERITED):
        return worker_settings()
    tree = merge(merge(_from_file(config), _from_environment(os.environ)), overrides or {})
    if isinstance(hosts := tree.get("hosts"), dict):
        tree["hosts"] = {}
        for pattern, override in hosts.items():
            tree["hosts"] = merge(tree["hosts"], {normalize_pattern(pattern): override})
    return validate(Settings, tree)


def worker_settings() -> Settings:
    inherited = os.environ.get(INHERITED)
    if inherited:
        return validate(Settings, json.loads(inherited))
    allow_imports(None)
    return load_settings()


def allow_imports(config: str | None) -> None:
    """Handlers and policies are imported from where the user is, or from beside the settings file."""
    config = config or os.environ.get(_CONFIG_VARIABLE)
    folders = [os.getcwd(), *([str(Path(config).absolute().parent)] if config else ())]
    sys.path += [folder for folder in folders if folder not in sys.path]


def to_inherited(settings: Settings) -> str:
    return json.dumps(given(settings), default=str)


def with_overrides(settings: Settings, overrides: Mapping[str, Any]) -> Settings:
    return validate(Settings, merge(given(settings), overrides))


def parse_assignments(assignments: Iterable[str]) -> Tree:
    """Read `--set KEY=VALUE` flags. Keys are dotted as in TOML."""
    tree: Tree = {}
    for assignment in assignments:
        key, equals, value = assignment.partition("=")
        path = [quoted or bare for quoted, bare in re.findall(r"""["']([^"']*)["']|([^."'\s]+)""", key)]
        if not equals or not path:
            raise UsageError(f"--set {key}: expected KEY=VALUE, like politeness.delay=2s")
        tree = merge(tree, _nested(path, value))
    return tree


def merge(base: Mapping[str, Any], overrides: Mapping[str, Any]) -> Tree:
    merged = dict(base)
    for key, value in overrides.items():
        if isinstance(value, Mapping):
            value = merge(merged[key] if isinstance(merged.get(key), Mapping) else {}, value)
        merged[key] = os.fspath(value) if isinstance(value, os.PathLike) else value
    return merged


def validate(model: type[_Model], tree: Mapping[str, Any], noun: str = "setting") -> _Model:
    try:
        return model.model_validate(tree)
    except ValidationError as invalid:
        error = invalid.errors()[0]
    path = [str(part) for part in error["loc"] if isinstance(part, str) and part != "[key]"]
    problem = error["msg"].removeprefix("Value error, ")
    if error["type"] == "extra_forbidden":
        close = difflib.get_close_matches(path[-1], _keys_at(model, path[:-1]), n=1)
        hint = f"; did you mean {_dotted([*path[:-1], close[0]])}?" if close else ""
        if path[0] == "hosts" and not close:
            hint = '; write hosts."example.org".politeness.delay, with the host in quotes'
        raise UsageError(f"unknown {noun} {_dotted(path + _first_path(error['input']))}{hint}")
    if not path:
        raise UsageError(f"bad {noun} {problem}")
    if error["type"] in ("model_type", "dict_type"):
        problem = "expected a table of keys"
    is_shown = not _SECRET_KEYS.intersection(path) and not isinstance(error["input"], dict)
    shown = f" = {error['input']!r:.80}" if is_shown else ""
    raise UsageError(f"bad {noun} {_dotted(path)}{shown}: {problem[0].lower()}{problem[1:]}")


def _from_file(config: str | os.PathLike[str] | None) -> Tree:
    named = config or os.environ.get(_CONFIG_VARIABLE)
    path = Path(named or "hostwise.toml")
    if not named and not path.exists():
        return {}
    text = _text_of(path)
    try:
        return tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise UsageError(f"{path} is not valid TOML: {error}{_toml_hint(text, str(error))}") from None


def _text_of(path: Path) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(_LARGEST_FILE + 1)
        if len(data) > _LARGEST_FILE:
            raise UsageError(f"it is larger than {_LARGEST_FILE >> 20} MiB, the limit for a settings file")
        text = data.decode(encoding_of(data, str(path), "save it as UTF-8"))
    except UsageError as error:
        raise UsageError(f"{path}: {error}") from None
    except UnicodeError:
        raise UsageError(f"{path} mixes encodings: save it as UTF-8") from None
    except FileNotFoundError:
        raise UsageError(f"{path} does not exist: check the path") from None
    except IsADirectoryError:
        raise UsageError(f"{path} is a folder: name a file in it") from None
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror or error}") from error
    # Editors add a byte order mark, or Ctrl-Z, or end lines with a bare CR. TOML allows none of these.
    return re.sub(r"\r\n?", "\n", text).lstrip("\ufeff").removesuffix("\x1a")


def _toml_hint(text: str, error: str) -> str:
    found = re.search(r"line (\d+)", error)
    line = text.split("\n")[int(found[1]) - 1] if found else text
    if text.startswith("{\\rtf"):
        return "; it is rich text (RTF), so save it as plain text"
    if "\0" in text:
        return "; it mixes encodings, so save it as UTF-8"
    if line.lstrip().startswith("```"):
        return "; remove the ``` lines, which are Markdown"
    if re.search("[“”‘’]", line):
        return "; use straight quotes"
    if "\N{NO-BREAK SPACE}" in line:
        return "; the line holds a no-break space"
    if "\\" in line:
        return "; put text with backslashes in 'single quotes'"
    if re.search(r"=\s*(True|False|TRUE|FALSE)\b", line):
        return "; write true and false in lower case"
    if re.search(r"=\s*[\w.]*[A-Za-z]", line):
        return '; put text and durations in quotes, like "10s"'
    return ""


def _from_environment(environment: Mapping[str, str]) -> Tree:
    tree: Tree = {}
    for name, value in environment.items():
        if name.startswith(_PREFIX) and name != _CONFIG_VARIABLE and value and not _SERVICE_VARIABLE.fullmatch(name):
            path = name.removeprefix(_PREFIX).lower().split("__")
            if path[0] not in Settings.model_fields:
                raise UsageError(f"unknown setting {name}; the form is HOSTWISE_SECTION__KEY")
            tree = merge(tree, _nested(path, value))
    return tree


def _nested(path: list[str], text: str) -> Tree:
    value: Any = text
    # Elsewhere the model converts text itself, and a token such as 1e5 must stay as it was typed.
    if path[0] == "options" or text.lstrip().startswith(("[", "{", '"', "'")):
        try:
            value = tomllib.loads(f"value = {text}")["value"]
        except tomllib.TOMLDecodeError:
            value = text
    for key in reversed(path):
        value = {key: value}
    return dict(value)


def _keys_at(model: Any, path: list[str]) -> list[str]:
    for key in path:
        model = get_args(model)[1] if get_origin(model) is dict else model.model_fields[key].annotation
    return [field.alias or name for name, field in model.model_fields.items()]


def _first_path(value: object) -> list[str]:
    return next(([key, *_first_path(inner)] for key, inner in value.items()), []) if isinstance(value, dict) else []


def _dotted(path: list[str]) -> str:
    return ".".join(key if re.fullmatch(r"[\w-]+", key) else json.dumps(key) for key in path)
