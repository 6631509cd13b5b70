"""Checked kinds of value that settings and crawl options are made of."""

import importlib
import ipaddress
import re
from collections.abc import Callable
from functools import lru_cache
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field
from pydantic_core import SchemaError, SchemaValidator, core_schema

from hostwise._errors import UsageError


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True, allow_inf_nan=False)


def _matching(pattern: str, expected: str) -> AfterValidator:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError(f"expected {expected}")
        return text

    return AfterValidator(check)


def _regex(text: str) -> str:
    try:
        re.compile(text)
    except re.error as error:
        raise ValueError(f"expected a regular expression: {error}") from None
    return text


@lru_cache(maxsize=256)
def linear_search(pattern: str) -> Callable[[str], bool]:
    """With the Rust engine that pydantic ships. Unlike `re`, it never backtracks, so no pattern can hang a worker."""
    return SchemaValidator(core_schema.str_schema(pattern=pattern, regex_engine="rust-regex")).isinstance_python


def _linear_regex(text: str) -> str:
    try:
        linear_search(text)
    except SchemaError as error:
        raise ValueError(f"expected a regular expression: {str(error).rpartition('error: ')[2]}") from None
    return text


def _not_boolean(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("expected a number")
    return value


def _listed(value: object) -> object:
    return [value] if isinstance(value, str | int) else value


def _private_ranges(value: object) -> object:
    if isinstance(value, bool):
        return value
    if isinstance(value, str | int):
        word = str(value).lower()
        if word in ("1", "true", "yes", "0", "false", "no"):
            return word in ("1", "true", "yes")
        value = word.split(",")
    if not isinstance(value, list | tuple):
        raise ValueError("expected true, false or a list of address ranges")
    return tuple(str(ipaddress.ip_network(str(item).strip(), strict=False)) for item in value)


_REDIS = r"rediss?(\+sentinel)?|unix"

OneOrMany = BeforeValidator(_listed)
Integer = Annotated[int, BeforeValidator(_not_boolean)]
Count = Annotated[Integer, Field(ge=0, le=10**12)]
PositiveCount = Annotated[Integer, Field(ge=1, le=10**12)]
Regexes = Annotated[tuple[Annotated[str, AfterValidator(_regex)], ...], OneOrMany]
LinearRegexes = Annotated[tuple[Annotated[str, AfterValidator(_linear_regex)], ...], OneOrMany]
Words = Annotated[tuple[str, ...], OneOrMany]
PrivateRanges = Annotated[bool | tuple[str, ...], BeforeValidator(_private_ranges)]
Name = Annotated[str, _matching(r"[A-Za-z0-9_-]{1,64}", "up to 64 letters, digits, - and _")]
QueueName = Annotated[str, _matching(r"[A-Za-z0-9_.-]{1,128}", "up to 128 letters, digits, ., - and _")]
ImportPath = Annotated[str, _matching(r"[\w.]+:[\w.]+", '"module:name"')]
AppPath = Annotated[str, _matching(r"[\w.]+(:[\w.]+)?", '"module" or "module:name", as `celery -A` takes it')]
Adapter = Annotated[str, _matching(r"fast|stock|[\w.]+:[\w.]+", '"fast", "stock" or "module:factory"')]
HeaderName = Annotated[str, _matching(r"[\w!#$%&'*+.^`|~-]+", "a header name")]
HeaderValue = Annotated[str, _matching(r"[\t\x20-\x7e]*", "printable ASCII on one line")]
UserAgent = Annotated[str, _matching(r"[A-Za-z_-][\x20-\x7e]*", "printable ASCII that starts with the robot's name")]
Credentials = Annotated[str, _matching(r"[^:\s]+:.+", '"user:password"')]
HttpUrl = Annotated[str, _matching(r"https?://\S+", "an http:// or https:// URL")]
RedisUrl = Annotated[str, _matching(rf"({_REDIS})://\S+", "a redis://, rediss://, redis+sentinel:// or unix:// URL")]
BrokerUrl = Annotated[
    str, _matching(rf"({_REDIS}|amqps?)://\S+", "a redis://, rediss://, redis+sentinel://, unix:// or amqp:// URL")
]
S3Url = Annotated[str, _matching(r"s3://\S+", "an s3://bucket/prefix URL")]
Token = Annotated[str, _matching(r"[\x21-\x7e]+", "printable ASCII without spaces")]


def import_object(path: str, setting: str) -> Any:
    """Import the callable that a "module:name" setting names."""
    module, _, attributes = path.partition(":")
    try:
        found = importlib.import_module(module)
        for attribute in attributes.split("."):
            found = getattr(found, attribute)
    except Exception as error:
        raise UsageError(f"{setting}: cannot import {path}: {type(error).__name__}: {error}") from error
    if not callable(found):
        raise UsageError(f"{setting}: {path} is not callable")
    return found
