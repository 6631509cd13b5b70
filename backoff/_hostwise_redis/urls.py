"""Redis URLs as people paste them, and the form that names Sentinels."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import parse_qsl, quote, urlencode, urlsplit

REDIS_SCHEMES = ("redis", "rediss", "unix", "redis+sentinel", "rediss+sentinel")

_CERT_REQS = ("none", "optional", "required")  # in the order of ssl.VerifyMode
_SENTINEL_PORT = 26379
_SENTINEL_TIMEOUT = 2  # short, since the next one can be asked
_SECRET = re.compile(r"(?<=://)[^?]*(?=@)|(?<=password=)[^&]*")
_HOST = r"(?:[\w.-]*|\[[\w:.]+\])(?::\d+)?"
_SOUND_UP_TO_A_QUERY = re.compile(rf"[\w+]+://(?:[^/?#]*@)?{_HOST}(?:,{_HOST})*(?:/[^?@#]*)?(?=\?\w+=)")
_USERINFO = re.compile(r"(?<=://)([^/?#:\[]*):(.*)(?=@)")
_SENTINEL_URL = re.compile(r"(rediss?)\+sentinel://([^/?]*@)?([^/?]+)/([\w.-]+)(?:/(\d*))?(?:\?(.*))?")


@dataclass(frozen=True, slots=True)
class Sentinels:
    """What `redis+sentinel://[user:password@]host[:port],.../name[/db][?options]` says."""

    addresses: list[tuple[str, int]]
    service: str
    options: dict[str, Any]  # for the connections to the sentinels themselves
    primary_url: str  # the login, database and options of the primary. Its host is a placeholder


def hide_password(url: str) -> str:
    """The URL as it may be shown."""
    return _SECRET.sub("***", escape_password(url))


def escape_password(url: str) -> str:
    """A pasted password may hold / ? # or ;. A URL parser would take part of it for the port, and print it."""
    sound = _SOUND_UP_TO_A_QUERY.match(url)
    end = sound.end() if sound else len(url)
    return _USERINFO.sub(lambda found: ":".join(quote(part, "%") for part in found.groups()), url[:end], 1) + url[end:]


def tls_options(given: Mapping[str, Any]) -> dict[str, Any]:
    """The `ssl_` options among these, in Celery's spellings or redis-py's, as every redis-py takes them.

    The certificate and the name on it are verified unless they say otherwise. kombu would verify neither, and
    redis-py 5 not the name.
    """
    options = {name: value for name, value in given.items() if name.startswith("ssl_")}
    stated = options.get("ssl_cert_reqs", "required")
    word = str(int(stated) if isinstance(stated, int) else stated).lower().rpartition("cert_")[2]
    word = {str(mode): name for mode, name in enumerate(_CERT_REQS)}.get(word, word)
    if word not in _CERT_REQS:
        raise ValueError(f"ssl_cert_reqs must be CERT_REQUIRED, CERT_OPTIONAL or CERT_NONE, not {stated}")
    options["ssl_cert_reqs"] = word
    options["ssl_check_hostname"] = word != "none" and _is_true(options.get("ssl_check_hostname", True))
    for name in options.keys() & {"ssl_validate_ocsp", "ssl_validate_ocsp_stapled"}:
        options[name] = _is_true(options[name])
    if options.get("ssl_min_version") is not None:
        options["ssl_min_version"] = int(options["ssl_min_version"])
    return options


def _is_true(value: object) -> bool:
    return str(value).lower() not in ("false", "f", "no", "n", "0", "none")


def sentinels_in(url: str) -> Sentinels | None:
    """None for a URL that names a server itself."""
    if not url.partition("://")[0].endswith("+sentinel"):
        return None
    if not (found := _SENTINEL_URL.fullmatch(escape_password(url))):
        raise ValueError("expected redis+sentinel://HOST:PORT,HOST:PORT/NAME, where NAME is what the sentinels monitor")
    scheme, login, hosts, service, database, query = found.groups("")
    given = dict(parse_qsl(query))
    options: dict[str, Any] = {"socket_timeout": _SENTINEL_TIMEOUT, "socket_connect_timeout": _SENTINEL_TIMEOUT}
    options |= {name: given.pop(f"sentinel_{name}") for name in ("username", "password") if f"sentinel_{name}" in given}
    own = {name.removeprefix("sentinel_"): given.pop(name) for name in list(given) if name.startswith("sentinel_ssl")}
    if _is_true(own.get("ssl", scheme == "rediss")):
        options |= {"ssl": True} | tls_options(own if "ssl" in own else given | own)
    places = [urlsplit(f"//{host}") for host in hosts.split(",")]
    addresses = [(place.hostname or "localhost", place.port or _SENTINEL_PORT) for place in places]
    return Sentinels(addresses, service, options, f"{scheme}://{login}primary/{database or 0}?{urlencode(given)}")
