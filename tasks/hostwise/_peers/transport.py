"""Finds a peer, and posts one message to it."""

import json
import re
import time
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlsplit

import requests
from tenacity import Retrying, retry_if_exception_type, stop_after_attempt, wait_exponential
from urllib3.exceptions import HTTPError

from hostwise._errors import HostwiseError, UsageError
from hostwise._peers.wire import PEER_ROUTE
from hostwise._settings.model import Settings
from hostwise._web.urls import redact

_LONGEST_ANSWER = 8 * 2**20
_TIMEOUT = 30.0
_ATTEMPTS = 3


@dataclass(frozen=True, slots=True)
class Peer:
    name: str
    url: str
    token: str = field(repr=False)


class _Unavailable(HostwiseError):
    """Worth another try. A batch that arrives twice is de-duplicated."""


def find_peer(settings: Settings, peer: str, token: str | None) -> Peer:
    if known := settings.peers.get(peer):
        name, url, token = peer, known.url, token or known.token
    elif peer.startswith(("http://", "https://")):
        name, url = redact(peer), peer
        token = token or next((p.token for p in settings.peers.values() if p.url.rstrip("/") == url.rstrip("/")), None)
    else:
        names = ", ".join(settings.peers) or "none"
        raise UsageError(f"{redact(peer)!r} is neither an http(s) URL nor a name under `peers`; there are: {names}")
    try:
        parts = urlsplit(url)
        is_plain = (
            bool(parts.hostname) and parts.port != 0 and not ("@" in parts.netloc or parts.query or parts.fragment)
        )
    except ValueError:
        is_plain = False
    if not is_plain:
        raise UsageError(f"bad URL for peer {name}: expected one like https://crawl.example.org:5555, with no password")
    if not token or not re.fullmatch(r"[\x21-\x7e]+", token):
        raise UsageError(
            f"peer {name} needs its flower.peer_token, in printable ASCII: give it, or set peers.<name>.token"
        )
    return Peer(name, url.rstrip("/").removesuffix(PEER_ROUTE) + PEER_ROUTE, token)


def post(session: requests.Session, settings: Settings, peer: Peer, message: object) -> dict[str, Any]:
    retrying = Retrying(
        retry=retry_if_exception_type(_Unavailable),
        stop=stop_after_attempt(_ATTEMPTS),
        wait=wait_exponential(multiplier=0.25),
        reraise=True,
    )
    return retrying(_post_once, session, settings, peer, json.dumps(message, separators=(",", ":")).encode())


def _post_once(session: requests.Session, settings: Settings, peer: Peer, body: bytes) -> dict[str, Any]:
    headers = {"Authorization": f"Bearer {peer.token}", "Content-Type": "application/json"}
    request = requests.Request("POST", peer.url, {**headers, "User-Agent": settings.http.user_agent}, data=body)
    options: Any = session.merge_environment_settings(peer.url, {}, True, settings.http.ca_bundle, None)
    content, ends_at = bytearray(), time.monotonic() + 2 * _TIMEOUT
    try:
        # The adapter itself follows no redirect, and lets no .netrc entry replace the token.
        with session.get_adapter(peer.url).send(request.prepare(), timeout=_TIMEOUT, **options) as response:
            while chunk := response.raw.read1(2**16, decode_content=True):
                content += chunk
                if len(content) > _LONGEST_ANSWER or time.monotonic() > ends_at:
                    raise HostwiseError("gave an answer that is too long or too slow")
    except (OSError, HTTPError) as error:
        cause: BaseException = error
        while deeper := cause.__cause__ or cause.__context__:
            cause = deeper
        raise _Unavailable(f"cannot be reached: {redact(str(cause))}") from None
    return _read_answer(peer, response.status_code, bytes(content))


def _read_answer(peer: Peer, status: int, content: bytes) -> dict[str, Any]:
    try:
        answer = json.loads(content or b"{}")
    except (ValueError, RecursionError):
        answer = None
    if 300 <= status < 400:
        raise HostwiseError(f"redirects (HTTP {status}), and the token is sent nowhere else: give its final URL")
    if not 200 <= status < 300:
        problem = answer.get("error") if isinstance(answer, dict) else None
        detail = f": {redact(problem.replace(peer.token, '***'))}" if isinstance(problem, str) else ""
        raise (_Unavailable if status >= 500 else HostwiseError)(f"answered HTTP {status}{detail}")
    if not isinstance(answer, dict):
        # A proxy's login page, say. To count its 200 as a receipt would lose the URLs.
        raise HostwiseError("did not answer with a JSON object: is that the URL of its Flower?")
    return answer
