"""What the search box finds."""

import contextlib
from dataclasses import dataclass

from hostwise._api.arguments import request_of
from hostwise._api.finding import requests_to
from hostwise._api.service import Service
from hostwise._console.wording import href
from hostwise._errors import UsageError
from hostwise._model.reports import from_public_id
from hostwise._settings.per_host import normalize_host
from hostwise._web.urls import is_ip

MOST_SHOWN = 10


@dataclass(frozen=True, slots=True)
class Matches:
    """The names that hold a text, with an exact match first."""

    crawls: list[str]
    hosts: list[str]  # the first of them
    host_count: int
    exact_host: str | None  # the text as a host's name, whether or not the fleet knows that host


def matches_of(service: Service, text: str) -> Matches:
    crawls = [spec.name for spec in service.latest_first() if text.casefold() in spec.name.casefold()]
    listed, count = service.hosts.page(text, limit=MOST_SHOWN)
    exact = None
    with contextlib.suppress(UsageError):
        name = normalize_host(text)
        is_whole = name in text if is_ip(name) else "." in name  # a URL's parser makes an address of "7" too
        exact = name if is_whole or service.hosts.is_known(name) else None
    others = [host.host for host in listed if host.host != exact]
    return Matches(sorted(crawls, key=lambda name: name != text), others, count, exact)


def page_for(service: Service, text: str) -> str:
    """The page of what was typed or, where that could mean several things, a list of them."""
    if from_public_id(text):
        return href("url", url=text)
    if "/" in text:
        return _page_for_url(service, text)
    found = matches_of(service, text)
    host = found.exact_host if found.exact_host and service.hosts.is_known(found.exact_host) else None
    if (text in found.crawls) != bool(host):
        return href("host", name=host) if host else href("crawl", name=text)
    if len(found.crawls) == 1 and not (found.hosts or found.exact_host):
        return href("crawl", name=found.crawls[0])
    if found.exact_host and not (found.crawls or found.hosts):
        return href("host", name=found.exact_host)
    return href("found", q=text)


def _page_for_url(service: Service, text: str) -> str:
    method, _, rest = text.partition(" ")
    text = rest.strip() if method.isalpha() and rest else text  # pages show a request as `POST https://...`
    for url in [text] if "://" in text else [text, f"http://{text}"]:
        others = requests_to(service, request_of(url).url).requests
        if service.crawls_with(url) or len(others) > 1:
            return href("url", url=url, others=bool(others))
        if others:
            return href("url", url=others[0].id, crawl=others[0].crawl)
    return href("url", url=text)
