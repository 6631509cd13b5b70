"""Flower's route for the directory of keys. It needs no login: any site must be able to read it."""

from collections.abc import Callable
from typing import Any

from tornado.httputil import HTTPServerRequest
from tornado.web import RequestHandler, stream_request_body

from hostwise._settings.model import Settings
from hostwise._signatures.agent import DIRECTORY_PATH, Agent
from hostwise._signatures.slice import agent_of

Route = tuple[type[RequestHandler], dict[str, Any]]

# Verifiers pass a directory on to others, who drop its keys when its signatures expire.
_LIFETIME = 7 * 86400


def directory_route(settings: Settings, prefix: str) -> Callable[[HTTPServerRequest], Route | None]:
    """Picks out the requests for the directory, which may come with Flower's prefix or without. A bad key raises."""
    agent, paths = agent_of(settings), (DIRECTORY_PATH, prefix + DIRECTORY_PATH)
    return lambda request: (_Directory, {"agent": agent}) if agent and request.path in paths else None


@stream_request_body
class _Directory(RequestHandler):
    def initialize(self, agent: Agent) -> None:
        self._agent = agent

    def data_received(self, chunk: bytes) -> None:
        """A stranger's body is not kept."""

    def get(self) -> None:
        directory = self._agent.directory(_LIFETIME)
        for name, value in directory.headers.items():
            self.set_header(name, value)
        self.finish(directory.body)

    head = get

    def compute_etag(self) -> None:
        """A 304 would come without the headers that the signatures cover."""
