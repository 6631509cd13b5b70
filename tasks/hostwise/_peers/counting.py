"""What both sides count and log."""

from hostwise._core.state.state import State
from hostwise._web.urls import redact

_URLS_LOGGED = 5


def count(state: State, **counts: int) -> None:
    state.fleet.count({f"peer:{name}": number for name, number in counts.items()})


def some_of(urls: list[str]) -> str:
    return ", ".join(map(redact, urls[:_URLS_LOGGED])) + (", ..." if len(urls) > _URLS_LOGGED else "")
