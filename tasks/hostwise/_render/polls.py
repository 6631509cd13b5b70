"""Tells a page's polling, which never ends, from the requests that build it. Pure."""

import re
from collections import defaultdict
from dataclasses import dataclass

_REPEATS_OF_A_POLL = 3
_REACTION = 0.1  # seconds. A request that comes later than this after all else was sent by a timer
_LONG = 1.0  # seconds
_WORD, _DIGIT = re.compile(r"[\w-]+"), re.compile(r"\d")
_NUMBER_IN_QUERY = re.compile(r"(?<=[?&=])(?:(?P<clock>\d{10}(?:\d{3}|\.\d+)?)|0\.\d{12,})(?=&|\Z)")
_CLOCK_ERROR = 120.0


def without_cache_busters(url: str, now: float) -> str:
    """Scripts add the time or a random fraction to a query, only to get past caches."""

    def masked(number: re.Match[str]) -> str:
        return "*" if not number["clock"] or abs(int(number[0][:10]) - now) < _CLOCK_ERROR else number[0]

    return _NUMBER_IN_QUERY.sub(masked, url)


def endpoint_of(method: str, url: str, body: bytes | None) -> str:
    """A request without what changes from one poll to the next: its query's values, and all that holds a digit."""
    address, _, query = url.partition("?")
    scheme, _, host, path = address.split("/", 3)
    names = [parameter.partition("=")[0] for parameter in query.split("&")]
    rest = _WORD.sub(
        lambda word: "*" if _DIGIT.search(word[0]) else word[0], f"{path} {names} {(body or b'')[:1000]!r}"
    )
    return f"{method} {scheme}//{host}/{rest}"


@dataclass
class _Endpoint:
    idle_repeats: int = 0  # requests that a timer sent, or that brought nothing new
    last_answer: int | None = None
    took: float = 0.0


class Polls:
    def __init__(self) -> None:
        self._endpoints = defaultdict[str, _Endpoint](_Endpoint)
        self._last_event = 0.0

    def asked(self, endpoint: str, now: float) -> bool:
        """Return whether the page is polling it."""
        is_known, known = endpoint in self._endpoints, self._endpoints[endpoint]
        known.idle_repeats += is_known and now - self._last_event > _REACTION
        self._last_event = now
        return known.idle_repeats >= _REPEATS_OF_A_POLL

    def answered(self, endpoint: str, body: bytes, took: float, now: float) -> None:
        known = self._endpoints[endpoint]
        known.idle_repeats += hash(body) == known.last_answer
        known.last_answer, known.took, self._last_event = hash(body), took, now

    def would_outlast(self, endpoint: str, time_left: float) -> bool:
        """Whether a request would take longer than the time left, going by its last answer.

        Such a long poll is not sent, since it would keep the host's other requests waiting.
        """
        return self._endpoints[endpoint].took > max(time_left, _LONG) or time_left <= 0

    def acted(self) -> None:
        """What follows a click or a scroll is no poll, however like the last request it is."""
        for known in self._endpoints.values():
            known.idle_repeats = 0
