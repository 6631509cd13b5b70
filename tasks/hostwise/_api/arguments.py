"""Checks on what callers pass, with errors that name the argument."""

from collections.abc import Iterable
from datetime import timedelta

from hostwise._errors import UsageError
from hostwise._model.records import OUTCOME_CODES
from hostwise._settings.units import parse_duration
from hostwise._web.urls import BadUrl, normalize, redact

DurationLike = float | str | timedelta


def seconds_of(value: DurationLike, name: str) -> float:
    try:
        return parse_duration(value)
    except ValueError as error:
        raise UsageError(f"bad {name} {value!r}: {error}") from None


def normal_url(text: str) -> str:
    try:
        return normalize(text)
    except BadUrl as error:
        raise UsageError(f"{redact(text)}: {error}") from None


def normal_urls(urls: Iterable[str] | str) -> list[str]:
    return [normal_url(url) for url in ([urls] if isinstance(urls, str) else urls)]


def outcomes_of(outcome: Iterable[str] | str | None) -> set[str]:
    """One outcome, several, or several separated by commas."""
    words = [outcome] if isinstance(outcome, str) else outcome or ()
    outcomes = {name.strip() for word in words for name in word.split(",")}
    if unknown := outcomes.difference(OUTCOME_CODES):
        raise UsageError(f"no outcome is called {min(unknown)!r}; there are: {', '.join(OUTCOME_CODES)}")
    return outcomes
