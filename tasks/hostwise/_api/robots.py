"""The copies of robots.txt that the fleet goes by."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime

import msgspec

from hostwise._core.state.sites import NAME_FIELD, Site
from hostwise._core.state.state import State
from hostwise._model.reports import moment
from hostwise._web.urls import host_of, origin_of


@dataclass(frozen=True, slots=True)
class RobotsCopy:
    """What an origin last answered. Without `until`, it is asked again before its next request."""

    origin: str
    read_at: datetime
    until: datetime | None
    verdict: str
    text: str | None


def copies_of(state: State, host: str) -> list[RobotsCopy]:
    found, copies = state.hosts.read([host])[0], []
    for origin, site in sorted(found.sites.items()):
        if origin == _origin_in(origin):
            body = state.sites.robots_txt(host, origin) if site.has_rules else None
            until = moment(site.until) if site.until > found.gate.now else None
            text = body.decode(errors="replace") if body else None
            copies.append(RobotsCopy(origin, moment(site.at), until, _verdict(site), text))
    return copies


def expire_copies(state: State, origins: Collection[str]) -> int:
    """Have robots.txt, and files like it, read again before the next request. Return how many robots.txt were in use.

    The record stays, so its Crawl-delay holds meanwhile. A suspension runs its course.
    """
    expired = 0
    for host in state.hosts.read(list({host_of(f"{origin}/") for origin in origins})):
        for field, site in host.sites.items():
            if _origin_in(field) in origins and site.state != "suspended" and site.until > host.gate.now:
                state.sites.save(host.host, field, msgspec.structs.replace(site, until=site.at))
                expired += field in origins
    return expired


def _origin_in(field: str) -> str | None:
    """The field of a robots.txt is its origin. That of another file, such as tdmrep.json, also has a path."""
    return None if field == NAME_FIELD else origin_of(f"{field}/")


def _verdict(site: Site) -> str:
    if site.state != "known":
        return site.reason or "robots.txt redirects, and is still being read"
    if not site.has_rules:
        return "there is no robots.txt to obey"
    return "robots.txt lets nothing be fetched" if site.shuts_out else "robots.txt is obeyed"
