"""The URLs in what an operator has typed or pasted into a form."""

import re
from collections.abc import Iterator

from hostwise._web.urls import BadUrl, has_known_suffix, host_of, is_ip, lacks_scheme, normalize


def urls_in(text: str) -> Iterator[str]:
    """A line is split only if each of its words is a URL, since a path may hold spaces."""
    for line in filter(None, map(str.strip, text.splitlines())):
        words = re.split(r"[,;]?\s+", line)
        yield from words if all(map(_is_url, words)) else [line]


def _is_url(word: str) -> bool:
    try:
        host = host_of(normalize(word))
    except BadUrl:
        return False
    return not lacks_scheme(word) or "/" in word or is_ip(host) or has_known_suffix(host)
