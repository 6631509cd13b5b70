"""The normal form of a URL, and cheap questions about URLs in that form.

The normal form is the WHATWG serialisation of an http or https URL, without userinfo, fragment or a trailing dot on
the host. It is ASCII, and its path starts with a slash.

A page that is rendered may have a route after that: a fragment such as `#/fares` or `#!/fares`, which an app takes for
the name of a page. No server is told of it.
"""

import fnmatch
import re
from functools import cache, lru_cache
from typing import Any

from ada_url import join_url

from hostwise._web.limits import MAX_HOST_LENGTH, MAX_LABEL_LENGTH, MAX_LINK_LENGTH, MAX_URL_LENGTH

TRACKING_PARAMS: tuple[str, ...] = (
    *("utm_*", "gclid", "gclsrc", "dclid", "gbraid", "wbraid", "gad_source", "srsltid", "_ga", "_gl"),
    *("fbclid", "igshid", "msclkid", "twclid", "ttclid", "yclid", "li_fat_id"),
    *("mc_cid", "mc_eid", "mkt_tok", "_hsenc", "_hsmi", "__hstc", "__hssc", "__hsfp", "mtm_*", "pk_campaign", "pk_kwd"),
    # Session ids. `sid` and `session` are left alone, because they often name a story or a talk.
    *("jsessionid", "phpsessid", "aspsessionid*", "sessionid", "sessid", "cfid", "cftoken", "oscsid", "zenid"),
)


class BadUrl(ValueError):
    """The text is no URL that can be fetched. The message is the reason, and never holds credentials."""


# These patterns match only what the WHATWG parser would leave unchanged, so a match skips the parser.
_OCTET = r"(?:25[0-5]|2[0-4][0-9]|1[0-9][0-9]|[1-9]?[0-9])"
_PLAIN_ORIGIN = (
    rf"https?://(?:(?:(?!xn--)[a-z0-9_-]{{1,40}}+\.){{0,5}}(?!xn--)[a-z][a-z0-9_-]{{0,39}}+|(?:{_OCTET}\.){{3}}{_OCTET})"
    r"(?::(?!80/|443/)(?:[1-5][0-9]{4}|6[0-4][0-9]{3}|[1-9][0-9]{0,3}))?"
)
_PLAIN_SEGMENT = r"(?!\.|%2[eE])[A-Za-z0-9!$%&'()*+,.:;=@_~-]*+"
_PLAIN_QUERY = r"(?:\?[A-Za-z0-9!$%&()*+,./:;=?@\[\]_~-]*+)?"
_PLAIN_TARGET = rf"(?:/{_PLAIN_SEGMENT})+{_PLAIN_QUERY}"
_is_normal = re.compile(_PLAIN_ORIGIN + _PLAIN_TARGET).fullmatch
is_plain_target = re.compile(rf"(?!//){_PLAIN_TARGET}").fullmatch  # such a link is its page's origin, plus itself
_plain_reference = re.compile(
    rf"(?:(?P<absolute>{_PLAIN_ORIGIN}{_PLAIN_TARGET})"
    rf"|(?P<rooted>(?!//){_PLAIN_TARGET})"
    rf"|(?P<relative>(?:\.\./)*[A-Za-z0-9_~-][A-Za-z0-9%+,._~-]*+(?:/{_PLAIN_SEGMENT})*{_PLAIN_QUERY}))"
    r"(?:#|\Z)"
).match

_WEB_SCHEME = re.compile(r"https?:", re.IGNORECASE | re.ASCII)
_SECOND_URL = re.compile(r"\shttps?://", re.IGNORECASE)
_ANY_SCHEME = re.compile(r"([A-Za-z][A-Za-z0-9+.-]{0,30}):[/\\]{2}")
_BARE_HOST = re.compile(
    rf"(?:localhost|(?:{_OCTET}\.){{3}}{_OCTET}|\[[0-9a-f:.]+\]|(?:[^\s.:]*+\.)+[^\W\d][^\s.:]+\.?)(?::[0-9]+)?",
    re.IGNORECASE,
)
# No top-level domain is spelled like one of these.
_FILE_NAME = re.compile(
    r".*\.(?:pdf|docx?|xlsx?|pptx?|txt|[ct]sv|jsonl?|xml|html?|php|aspx?|css|js|jpe?g|png|gif|svg|webp|mp[34]|gz|exe)",
    re.IGNORECASE,
)
_PATH_PARAMETER = re.compile(r";([^;=/?&]*+)=[^;/?&]*+")
_ASP_NET_SESSION = re.compile(r"/\((?:[AFSX]\([\w-]++\))+\)(?=/)")
_HOST_CHARACTERS = re.compile(r"[a-z0-9_.-]*")
_IPV4 = re.compile(rf"(?:{_OCTET}\.){{3}}{_OCTET}")
_HIGH_BYTES = {byte: f"%{byte:02X}" for byte in range(0x80, 0x100)}
# Spreadsheets and word processors leave invisible characters around a pasted URL.
_PADDING = "".join(map(chr, range(0x21))) + "\xa0\u200b\u200e\u200f\u202f\u3000\ufeff"
_USERINFO_START = re.compile(r"(?:\A(?![^/?#]*://)(?:https?:[/\\]*)?|//)(?=[^/?#]*[:@])", re.IGNORECASE)
_ROUTE = re.compile(r"#(?!!?/?(?:#|\Z))[/!][^#]*")  # `#/` is the app's front page. A second # starts an anchor
_ECHO_LENGTH = 200
_TOO_LONG = f"the URL is longer than {MAX_URL_LENGTH} characters"


def normalize(text: str) -> str:
    """The normal form of a URL that a user gave. A missing scheme is https."""
    if len(text) <= MAX_URL_LENGTH and _is_normal(text):
        return text
    text = text.strip(_PADDING)
    if len(text) > MAX_URL_LENGTH:
        raise BadUrl(_TOO_LONG)
    if not _WEB_SCHEME.match(text):
        text = _with_default_scheme(text)
    if _SECOND_URL.search(text):
        raise BadUrl("these are several URLs: give each by itself, or write the space as %20")
    url, had_userinfo = _parse("about:blank", text)
    if had_userinfo:
        raise BadUrl(f'the URL holds a user name or password; set hosts."{host_of(url)}".http.auth instead')
    return url


def route_in(reference: str) -> str:
    """The route of a URL or a link, in normal form and with its `#`. Empty if its fragment is none, or an anchor."""
    if "#" not in reference:
        return ""
    found = _ROUTE.match(reference.rstrip(_PADDING), reference.index("#"))
    try:
        route = join_url("http://h/", found[0]).removeprefix("http://h/") if found else ""
    except ValueError:
        return ""
    return route if len(route) <= MAX_LINK_LENGTH and _ROUTE.fullmatch(route) else ""


def without_route(url: str) -> str:
    """What its server is asked for."""
    return url.partition("#")[0]


def route_after_redirect(url: str, location: str) -> str:
    """A Location without a fragment inherits the request's (RFC 9110 §10.2.2)."""
    return route_in(location.translate(_HIGH_BYTES) if "#" in location else url)


def lacks_scheme(text: str) -> bool:
    """Whether `normalize` has to guess that the text means https. Port 443 leaves no doubt."""
    if text.startswith(("https://", "http://")):
        return False
    text = text.strip(_PADDING)
    return not _WEB_SCHEME.match(text) and not _authority_of_bare(text).endswith(":443")


def over_http(url: str) -> str:
    """The normal form that a URL without a scheme would have had, if http were the default."""
    return normalize("http:" + url.removeprefix("https:")) + route_in(url)


def resolve(base: str, reference: str) -> str:
    """The normal form of a link on the page at `base`, which is itself in normal form."""
    if len(reference) > MAX_URL_LENGTH:
        reference = reference.partition("#")[0]
        if len(reference) > MAX_URL_LENGTH:
            raise BadUrl(_TOO_LONG)
    plain = _plain_reference(reference)
    if plain is None:
        return _parse(base, reference)[0]
    absolute, rooted, relative = plain.groups()
    url = absolute or (base[: base.index("/", 8)] + rooted if rooted else _beside(base, relative))
    if len(url) > MAX_URL_LENGTH:
        raise BadUrl(_TOO_LONG)
    return url


def resolve_location(base: str, header_value: str) -> str:
    """Resolve a Location header, given as its bytes read as Latin-1. The server gets the same bytes back."""
    return resolve(base, header_value.translate(_HIGH_BYTES))


def redact(text: str) -> str:
    """Refused input made fit to echo: no userinfo, no control characters, and short."""
    # A password may hold any character, so all up to the last @ is hidden.
    at = text.rfind("@")
    if at >= 0 and (start := _USERINFO_START.search(text, 0, at + 1)):
        text = f"{text[: start.end()]}***{text[at:]}"
    if len(text) > _ECHO_LENGTH:
        text = text[: _ECHO_LENGTH - 3] + "..."
    return "".join(character if character.isprintable() else "\ufffd" for character in text)


def host_of(url: str) -> str:
    """The host without its port. An IPv6 address keeps its brackets."""
    authority = url.split("/", 3)[2]
    return authority.rpartition(":")[0] if ":" in authority and authority[-1] != "]" else authority


def origin_of(url: str) -> str:
    """Scheme, host and port, with no slash at the end."""
    return url[: url.index("/", 8)]


def target_of(url: str) -> str:
    """Path and query."""
    return url[url.index("/", 8) :].partition("#")[0]


def is_ip(host: str) -> bool:
    return host.startswith("[") or _IPV4.fullmatch(host) is not None


@lru_cache(maxsize=16_384)
def registered_domain(host: str) -> str:
    """The name that one owner registered. An address, or a name with nothing before its suffix, is its own domain."""
    return host if is_ip(host) else _suffix_list().privatesuffix(host) or host


def is_public_suffix(domain: str) -> bool:
    """Whether strangers share the domain, as with `co.uk` and `github.io`. Any single label counts."""
    return not is_ip(domain) and bool(_suffix_list().is_public(domain))


@lru_cache(maxsize=16_384)
def www_twin(host: str) -> str | None:
    """The host's other name, with or without `www.`, by which people mean the same site."""
    if not host.startswith("www."):
        return None if is_ip(host) or is_public_suffix(host) else f"www.{host}"
    return None if is_public_suffix(host[4:]) else host[4:]


def has_known_suffix(host: str) -> bool:
    """Whether the name ends in a top-level domain that exists."""
    return _suffix_list().publicsuffix(host, accept_unknown=False) is not None


def strip_params(url: str, patterns: tuple[str, ...]) -> str:
    """Drop the parameters whose names match a glob, in any case, from the query and after a `;`.

    The others keep their order and spelling.
    """
    if not patterns or ("?" not in url and ";" not in url):
        return url
    if "#" in url:  # a route has a query of its own
        address, _, route = url.partition("#")
        return strip_params(address, patterns) + route_in(_without_params(f"#{route}", patterns))
    unwanted = _compile_globs(patterns).match
    if ";" in url:
        stripped = _PATH_PARAMETER.sub(lambda found: "" if unwanted(found[1]) else found[0], url)
        url = normalize(stripped)  # `/..;a=1` has become a dot segment
    return _without_params(url, patterns)


def _without_params(url: str, patterns: tuple[str, ...]) -> str:
    address, mark, query = url.partition("?")
    if not mark:
        return url
    kept = [param for param in query.split("&") if not _compile_globs(patterns).match(param.partition("=")[0])]
    return f"{address}?{'&'.join(kept)}" if kept else address


def strip_session_folder(url: str) -> str:
    """Drop the `/(S(...))` in which ASP.NET keeps a session without cookies."""
    return _ASP_NET_SESSION.sub("", url, count=1) if "/(" in url else url


def _authority_of_bare(text: str) -> str:
    return re.split(r"[/\\?#]", text.removeprefix("//"), maxsplit=1)[0]


def _with_default_scheme(text: str) -> str:
    if not text:
        raise BadUrl("the URL is empty")
    if scheme := _ANY_SCHEME.match(text):
        raise BadUrl(f"only http and https URLs can be fetched, not {scheme[1].lower()}")
    userinfo, at, host = _authority_of_bare(text).rpartition("@")
    if at and (":" not in userinfo or userinfo.lower().startswith("mailto:")):
        raise BadUrl("this is an e-mail address, not a URL")
    if not _BARE_HOST.fullmatch(host):
        raise BadUrl("not a URL: it starts with neither http://, https:// nor a host name such as example.org")
    if _FILE_NAME.fullmatch(host):
        raise BadUrl("this is the name of a file, not a URL")
    return "https://" + text.removeprefix("//")


def _beside(base: str, relative: str) -> str:
    path = without_route(base).partition("?")[0]
    root = path.index("/", 8)
    end = path.rindex("/")
    while relative.startswith("../"):
        relative = relative[3:]
        end = max(root, path.rfind("/", root, end))
    return path[: end + 1] + relative


def _parse(base: str, reference: str) -> tuple[str, bool]:
    """The normal form, and whether userinfo was dropped to reach it."""
    try:
        href = join_url(base, reference)
    except ValueError:
        raise BadUrl("not a valid URL: its host, port or characters are malformed") from None
    if not href.startswith(("http://", "https://")):
        raise BadUrl(f"only http and https URLs can be fetched, not {href.partition(':')[0][:32]}")
    url = href.partition("#")[0]
    at = ""
    if not _is_normal(url):
        scheme, _, authority, rest = url.split("/", 3)
        _, at, authority = authority.rpartition("@")
        url = f"{scheme}//{_checked_authority(authority)}/{rest}"
    if len(url) > MAX_URL_LENGTH:
        raise BadUrl(_TOO_LONG)
    return url, bool(at)


def _checked_authority(authority: str) -> str:
    """Refuse what a URL may hold but no resolver or socket takes."""
    if authority.endswith(":0"):
        raise BadUrl("the port is 0")
    if authority.startswith("["):
        return authority
    host, colon, port = authority.partition(":")
    host = host.removesuffix(".")
    labels = host.split(".")
    if "" in labels:
        raise BadUrl("the host name has an empty label")
    if max(map(len, labels)) > MAX_LABEL_LENGTH:
        raise BadUrl(f"the host name has a label longer than {MAX_LABEL_LENGTH} characters")
    if len(host) > MAX_HOST_LENGTH:
        raise BadUrl(f"the host name is longer than {MAX_HOST_LENGTH} characters")
    if not _HOST_CHARACTERS.fullmatch(host):
        raise BadUrl("the host name holds punctuation other than '.', '-' and '_'")
    return host + colon + port


@cache
def _suffix_list() -> Any:
    from publicsuffixlist import PublicSuffixList

    return PublicSuffixList()


@lru_cache(maxsize=64)
def _compile_globs(patterns: tuple[str, ...]) -> re.Pattern[str]:
    return re.compile("|".join(map(fnmatch.translate, patterns)), re.IGNORECASE)
