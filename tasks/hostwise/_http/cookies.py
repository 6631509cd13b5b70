"""The cookies of one registered domain (RFC 6265). Pure: the caller passes the time in and stores the changes."""

import calendar
import re
from collections.abc import Iterable, Mapping
from datetime import datetime

import msgspec

from hostwise._http import limits
from hostwise._web.urls import is_public_suffix, registered_domain

_URL = re.compile(r"(https?)://(?:[^/?#]*@)?(\[[^\]]*\]|[^:/?#]*)[^/?#]*([^?#]*)")
_IP_LITERAL = re.compile(r"\[.*|[0-9.]+")
_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")
_MAX_AGE = re.compile(r"(-?)0*([0-9]+)")
_DATE_TOKEN = re.compile(r"[^\t -/;-@\[-`{-~]+")
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_DATE_PARTS = {
    "time": re.compile(r"([0-9]{1,2}):([0-9]{1,2}):([0-9]{1,2})(?![0-9])"),
    "day": re.compile(r"[0-9]{1,2}(?![0-9])"),
    "month": re.compile("|".join(_MONTHS), re.IGNORECASE | re.ASCII),
    "year": re.compile(r"[0-9]{2,4}(?![0-9])"),
}
# Many servers renew a cookie with every page. An expiry that moves by less than this share is not worth a write.
_RENEWAL_TOLERANCE = 0.01


class _Cookie(msgspec.Struct, frozen=True, array_like=True):
    name: str
    value: str
    domain: str
    path: str
    host_only: bool
    secure: bool
    expires: float | None
    created: float
    http_only: bool = True  # unless it is known not to be

    @property
    def key(self) -> bytes:
        return f"{self.domain};{self.name};{self.path}".encode()

    def is_expired(self, now: float) -> bool:
        return self.expires is not None and self.expires <= now

    def applies_to(self, scheme: str, host: str, path: str) -> bool:
        """RFC 6265 §5.4"""
        return (
            (host == self.domain if self.host_only else _domain_matches(host, self.domain))
            and (path == self.path or path.startswith(self.path if self.path.endswith("/") else self.path + "/"))
            and (scheme == "https" or not self.secure)
        )


_decode = msgspec.msgpack.Decoder(_Cookie).decode


class CookieJar:
    def __init__(self, stored: Mapping[bytes, bytes]) -> None:
        self._cookies: dict[bytes, _Cookie] = {}
        self._unreadable: list[bytes] = []
        for key, packed in stored.items():
            try:
                self._cookies[key] = _decode(packed)
            except (msgspec.DecodeError, UnicodeDecodeError):
                self._unreadable.append(key)

    def __len__(self) -> int:
        return len(self._cookies)

    def header(self, url: str, now: float) -> str | None:
        if not self._cookies:
            return None
        scheme, host, path = _split(url)
        cookies = [c for c in self._cookies.values() if c.applies_to(scheme, host, path) and not c.is_expired(now)]
        cookies.sort(key=lambda cookie: (-len(cookie.path), cookie.created, cookie.name))  # RFC 6265 §5.4
        pairs = []
        room = limits.MAX_COOKIE_HEADER_BYTES
        for cookie in cookies:
            pair = f"{cookie.name}={cookie.value}"
            if len(pair) <= room:
                pairs.append(pair)
                room -= len(pair) + 2
        return "; ".join(pairs) or None

    def for_scripts(self, url: str, now: float) -> dict[str, str]:
        """What `document.cookie` would show at the URL."""
        live = (cookie for cookie in self._cookies.values() if not (cookie.http_only or cookie.is_expired(now)))
        return {cookie.name: cookie.value for cookie in live if cookie.applies_to(*_split(url))}

    def update(self, url: str, set_cookies: Iterable[str], now: float) -> dict[bytes, bytes | None]:
        """Take in a response's Set-Cookie values. Return the entries that changed, with None for those deleted."""
        cookies = [cookie for line in set_cookies if (cookie := _parse(line, url, now))]
        if not cookies:
            return {}
        before = self._cookies
        after = {key: cookie for key, cookie in before.items() if not cookie.is_expired(now)}
        for cookie in cookies:
            old = after.get(cookie.key)
            if cookie.is_expired(now):
                after.pop(cookie.key, None)
            else:
                after[cookie.key] = _renewed(old, cookie, now) if old else cookie
        for key in sorted(after, key=lambda key: after[key].created)[: -limits.MAX_COOKIES]:
            del after[key]
        changes: dict[bytes, bytes | None] = {key: None for key in (*before, *self._unreadable) if key not in after}
        changes |= {key: msgspec.msgpack.encode(cookie) for key, cookie in after.items() if cookie != before.get(key)}
        self._cookies, self._unreadable = after, []
        return changes


def _renewed(old: _Cookie, new: _Cookie, now: float) -> _Cookie:
    expires = new.expires
    if expires and old.expires and 0 <= expires - old.expires <= (expires - now) * _RENEWAL_TOLERANCE:
        expires = old.expires
    return msgspec.structs.replace(new, created=old.created, expires=expires)  # RFC 6265 §5.3 step 11


def _split(url: str) -> tuple[str, str, str]:
    parts = _URL.match(url)
    return (parts[1], parts[2], parts[3] or "/") if parts else ("", "", "/")


def _domain_matches(host: str, domain: str) -> bool:
    """RFC 6265 §5.1.3"""
    return host == domain or (host.endswith("." + domain) and not _IP_LITERAL.fullmatch(host))


def _parse(line: str, url: str, now: float) -> _Cookie | None:
    """RFC 6265 §5.2 and §5.3"""
    _, host, request_path = _split(url)
    pair, *rest = line.split(";")
    name, equals, value = (part.strip(" \t") for part in pair.partition("="))
    if not (host and name and equals) or len(name) + len(value) > limits.MAX_COOKIE_BYTES or _CONTROL.search(line):
        return None
    attributes = [
        (key.strip(" \t").lower(), text.strip(" \t"))
        for key, _, text in (attribute.partition("=") for attribute in rest)
        if len(text) <= limits.MAX_COOKIE_ATTRIBUTE_BYTES
    ]
    last = dict(attributes)
    domain = last.get("domain", "").lower().removeprefix(".")
    if domain == host and is_public_suffix(domain):
        domain = ""
    if domain and not _may_set_for(host, domain):
        return None
    path = last.get("path", "")
    if not path.startswith("/"):
        path = request_path.rpartition("/")[0] or "/"  # RFC 6265 §5.1.4
    if len(path) > limits.MAX_COOKIE_ATTRIBUTE_BYTES:
        return None
    expires, http_only = _expiry(attributes, now), "httponly" in last
    return _Cookie(name, value, domain or host, path, not domain, "secure" in last, expires, now, http_only)


def _may_set_for(host: str, domain: str) -> bool:
    # The last test stops a host under a private suffix from reaching above it, to the suffix's own registered domain.
    return domain == host or (
        _domain_matches(host, domain)
        and not is_public_suffix(domain)
        and registered_domain(domain) == registered_domain(host)
    )


def _expiry(attributes: list[tuple[str, str]], now: float) -> float | None:
    """The last valid Max-Age counts, or else the last valid Expires."""
    by_age = by_date = None
    for key, text in attributes:
        if key == "max-age" and (age := _MAX_AGE.fullmatch(text)):
            by_age = now if age[1] else now + int(age[2][:12])
        elif key == "expires" and (date := _parse_date(text)) is not None:
            by_date = date
    expires = by_date if by_age is None else by_age
    return None if expires is None else min(expires, now + limits.MAX_COOKIE_SECONDS)


def _parse_date(text: str) -> float | None:
    """RFC 6265 §5.1.1"""
    found: dict[str, re.Match[str]] = {}
    for token in _DATE_TOKEN.findall(text):
        for part, pattern in _DATE_PARTS.items():
            if part not in found and (match := pattern.match(token)):
                found[part] = match
                break
    if len(found) < len(_DATE_PARTS):
        return None
    year = int(found["year"][0])
    year += 2000 if year < 70 else 1900 if year < 100 else 0
    hour, minute, second = map(int, found["time"].groups())
    try:
        moment = datetime(
            year, _MONTHS.index(found["month"][0].lower()) + 1, int(found["day"][0]), hour, minute, second
        )
    except ValueError:
        return None
    return float(calendar.timegm(moment.timetuple())) if year > 1600 else None
