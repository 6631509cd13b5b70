"""The keys under which replay tools look a request up in a CDXJ index."""

import base64
import email
import email.policy
import json
import re
from collections import Counter
from collections.abc import Iterator
from string import punctuation
from urllib.parse import quote, unquote_plus, unquote_to_bytes, urlencode, urlsplit

_DEFAULT_PORTS = {"http": 80, "https": 443}
_UNESCAPED = punctuation.replace("#", "").replace("%", "")
_WWW = re.compile(r"\Awww\d*\.")
# Session ids that keys leave out: ASP.NET's folder, and the parameters of Java, PHP, ASP and ColdFusion.
_SESSION_FOLDER = re.compile(r"(?<=/)\((?:\w{24}|(?:[a-z]\(\w{24}\))+)\)/(?=.+\.aspx)")
_SESSION_PARAMETER = re.compile(
    r"(?:(?:jsessionid|phpsessid|sid)=[0-9a-z]{32}|aspsessionid[a-z]{8}=[a-z]{24}|cfid=[^&]+&cftoken=[^&]+)(?:&|$)"
)
_LONGEST_BODY_QUERY = 4096


def url_key(url: str) -> str:
    """The SURT form: `https://www.Example.org/a/?b&a` is `org,example)/a?a&b`."""
    parts = urlsplit(url)
    site = ",".join(reversed(_WWW.sub("", (parts.hostname or "").strip(".")).split(".")))
    if parts.port not in (None, _DEFAULT_PORTS.get(parts.scheme)):
        site += f":{parts.port}"
    segments: list[str] = []
    for segment in _canonical(parts.path).split("/")[1:]:
        if segment == ".." and segments:
            segments.pop()
        elif segment != ".":
            segments.append(segment)
    path = _SESSION_FOLDER.sub("", "/" + "/".join(filter(None, segments)))
    parameters = _SESSION_PARAMETER.sub("", _canonical(parts.query)).split("&")
    query = "&".join(sorted(parameters, key=lambda parameter: parameter.split("=", 1)))
    return f"{site}){path}?{query}" if query else f"{site}){path}"


def request_key(url: str, method: str, query: str) -> str:
    """A request that is no GET has its method and its `body_query` added to the URL's query."""
    if method != "GET":
        url += f"{'&' if '?' in url else '?'}__wb_method={method}{'&' if query else ''}{query}"
    return url_key(url)


def body_query(method: str, content_type: str, body: bytes) -> str:
    """The body of a POST or PUT as a query string, which is how pywb tells such requests apart."""
    if method not in ("POST", "PUT") or not body:
        return ""
    try:
        query = _parsed_query(content_type, body)
    except (ValueError, RecursionError):
        query = "" if content_type.startswith("application/json") else None
    return (f"__wb_post_data={base64.b64encode(body).decode()}" if query is None else query)[:_LONGEST_BODY_QUERY]


def _parsed_query(content_type: str, body: bytes) -> str | None:
    if content_type.startswith("application/x-www-form-urlencoded"):
        return unquote_plus(body.decode())
    if content_type.startswith(("application/json", "text/plain")):
        return urlencode(list(_numbered(_leaves("", json.loads(body)))))
    if content_type.startswith("multipart/"):
        head = f"Content-Type: {content_type}\r\n\r\n".encode()
        parts = email.message_from_bytes(head + body, policy=email.policy.HTTP).iter_parts()
        fields = [(str(p.get_param("name", header="content-disposition")), p.get_payload(decode=True)) for p in parts]
        return urlencode(fields) or None
    return None


def _leaves(name: str, value: object) -> Iterator[tuple[str, str]]:
    """Each scalar with the nearest key above it, spelled as JavaScript would."""
    match value:
        case dict():
            for key, inner in value.items():
                yield from _leaves(key, inner)
        case list():
            for inner in value:
                yield from _leaves(name, inner)
        case _ if not name:
            pass
        case str():
            yield name, value
        case float() if value.is_integer():
            yield name, str(int(value))
        case _:
            yield name, json.dumps(value)


def _numbered(leaves: Iterator[tuple[str, str]]) -> Iterator[tuple[str, str]]:
    seen: Counter[str] = Counter()
    for name, value in leaves:
        seen[name] += 1
        yield name if seen[name] == 1 else f"{name}.{seen[name]}_", value


def _canonical(text: str) -> str:
    """Escaped exactly once, in lower case."""
    raw = text.encode(errors="replace")
    while (unescaped := unquote_to_bytes(raw)) != raw:
        raw = unescaped
    return quote(raw, safe=_UNESCAPED).lower()
