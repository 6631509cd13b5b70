"""What both sides count and log."""

from hostwise._web.urls import redact
from hostwise._worker.deployment import Deployment

_URLS_LOGGED = 5


def count(deployment: Deployment, **counts: int) -> None:
    deployment.state.fleet.count({f"peer:{name}": number for name, number in counts.items()})


def some_of(urls: list[str]) -> str:
    return ", ".join(map(redact, urls[:_URLS_LOGGED])) + (", ..." if len(urls) > _URLS_LOGGED else "")
