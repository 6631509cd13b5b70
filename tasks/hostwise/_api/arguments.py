"""Checks on what callers pass, with errors that name the argument."""

import math
import re
from collections.abc import Iterable, Mapping
from datetime import timedelta
from typing import Any

from hostwise._core.frontier.entries import one_entry, request_from_json
from hostwise._errors import UsageError
from hostwise._model.records import OUTCOME_CODES, Entry, Ref
from hostwise._model.reports import Result, from_public_id
from hostwise._model.request import Request
from hostwise._settings.crawl_options import CrawlOptions
from hostwise._settings.sources import validate
from hostwise._settings.units import parse_duration

DurationLike = float | str | timedelta
DEFAULT_MAX_AGE = "1h"
Outcomes = Iterable[str] | str | None
# What names one request: its URL or its result's id, the request itself, or its result, also as JSON.
Named = str | Request | Result | Mapping[str, Any]
ManyNamed = Iterable[Named] | Named


def seconds_of(value: DurationLike, name: str) -> float:
    try:
        return parse_duration(value)
    except ValueError as error:
        raise UsageError(f"bad {name} {value!r}: {error}") from None


def optional_seconds(value: DurationLike | None, name: str) -> float | None:
    return None if value is None else seconds_of(value, name)


def max_age_of(value: DurationLike | None) -> float | None:
    """None takes a page of any age."""
    return None if value == math.inf else optional_seconds(value, "max_age")


def request_of(named: Named) -> Entry | Ref:
    """An entry if the caller described the request, and a reference if they gave its id."""
    if isinstance(named, Mapping):
        text = named.get("id") or request_from_json(named)
    else:
        text = (named.id or named.url) if isinstance(named, Result) else named
    return (isinstance(text, str) and from_public_id(text)) or one_entry(text)


def requests_of(named: ManyNamed) -> list[Entry | Ref]:
    return [request_of(one) for one in ([named] if isinstance(named, str | Request | Result | Mapping) else named)]


def outcomes_of(outcome: Outcomes) -> set[str]:
    """One outcome, several, or several separated by commas."""
    words = [outcome] if isinstance(outcome, str) else outcome or ()
    outcomes = {name.strip() for word in words for name in word.split(",")}
    if unknown := outcomes.difference(OUTCOME_CODES):
        raise UsageError(f"no outcome is called {min(unknown)!r}; there are: {', '.join(OUTCOME_CODES)}")
    return outcomes


def checked_options(name: str, options: Mapping[str, Any]) -> dict[str, Any]:
    if not isinstance(name, str) or not re.fullmatch(r"\w[\w .:-]{0,127}", name):
        raise UsageError(f"bad crawl name {name!r:.80}: use up to 128 letters, digits, spaces and . : - _")
    if options.get("keep") in (math.inf, "forever"):
        options = {**options, "keep": None}
    checked = validate(CrawlOptions, options, "crawl option")
    if checked.fingerprint:
        from hostwise._watch.fingerprints import check_fingerprint

        check_fingerprint(checked.fingerprint)
    if checked.click:
        from hostwise._render.selectors import check_click

        check_click(checked.click)
    return checked.model_dump(mode="json", exclude_unset=True)
