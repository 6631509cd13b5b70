"""The request that goes out for an entry. Pure."""

from collections.abc import Container

from hostwise._core.turn.identity import Identity
from hostwise._http.exchange import Outgoing
from hostwise._model.records import Entry, Role
from hostwise._web.urls import origin_of, without_route

_FOUND_ON_A_PAGE = (Role.LINK, Role.REQUISITE, Role.CHECKED, Role.SUBREQUEST)
_LONGEST_REFERER = 4096


def outgoing_for(entry: Entry, identity: Identity, configured: Container[str]) -> Outgoing:
    """`configured` has the lower-case names of the headers that the settings give, which ours must not replace."""
    headers = {}
    page = entry.parent if entry.role in _FOUND_ON_A_PAGE and "referer" not in configured else None
    if page and (source := referer(without_route(page), entry.url)):
        headers["Referer"] = source
    if entry.content_type:
        headers["Content-Type"] = entry.content_type
        if "json" in entry.content_type and "accept" not in configured:
            headers["Accept"] = "application/json, */*;q=0.8"
    # On other methods, validators are preconditions, and draw a 412.
    if (copy := entry.previous) and entry.method == "GET":
        # One user's page has an ETag of its own, but may have the same date as another's.
        validators = {"If-None-Match": copy.etag, "If-Modified-Since": copy.at >= identity.since and copy.last_modified}
        headers |= {name: value for name, value in validators.items() if value}
    if identity.cookie:
        headers["Cookie"] = identity.cookie
    url = without_route(entry.url)
    return Outgoing(url, entry.method, entry.body, headers, identity.headers, identity.is_anonymous, entry.patience)


def referer(page: str, url: str) -> str | None:
    """As browsers: the whole URL within an origin, only the origin beyond it, and nothing from https to http."""
    origin = origin_of(page)
    if origin == origin_of(url) and len(page) <= _LONGEST_REFERER:
        return page
    return None if page.startswith("https:") and url.startswith("http:") else f"{origin}/"
