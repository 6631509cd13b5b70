"""What passes between the browser and the rest of the stage."""

from dataclasses import dataclass, field
from typing import Protocol

from hostwise._errors import HostwiseError


class RenderFailed(HostwiseError):
    """The page was cut off, or could not be rendered. The stage's policy decides what follows."""


class HeldOpen(Exception):
    """The server did not finish its answer in the time that a page has, as with a long poll or a stream."""


@dataclass(frozen=True, slots=True)
class BrowserRequest:
    url: str
    method: str
    headers: dict[str, str]  # by lower-case name
    body: bytes | None
    resource_type: str  # as the DevTools protocol names it
    has_cookies: bool = False  # the browser would send the cookies of the page's own site with it
    is_from_top: bool = False  # the page made it, and not one of its frames


@dataclass(frozen=True, slots=True)
class BrowserResponse:
    status: int
    headers: dict[str, str]  # by lower-case name
    body: bytes
    cookies: dict[str, str] = field(default_factory=dict)  # those that the page's scripts may see from now on
    sets_cookies: bool = False
    took: float = 0.0  # the server's seconds, without the wait for our pace


@dataclass(frozen=True, slots=True)
class Snapshot:
    url: str  # scripts may have changed it
    html: str
    screenshot: bytes | None
    leads_to: str | None  # where the page tried to send the browser
    remarks: tuple[str, ...]
    clicked_links: tuple[str, ...] = ()  # where clicks would have led


class Network(Protocol):
    """All that a page has of the outside."""

    def is_wanted(self, request: BrowserRequest) -> bool:
        """An unwanted request fails at once, and does not keep the page from being quiet."""

    async def fetch(self, request: BrowserRequest) -> BrowserResponse | None:
        """None is a network error. It may raise `HeldOpen`."""

    def note_action(self) -> None:
        """After a click or a scroll, the page may send a request once more."""

    def check_hosts(self) -> None:
        """Raise `Postponed` if a request waits for a host that is paused."""
