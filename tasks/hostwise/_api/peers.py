"""Hands URLs to another deployment, and takes them from one. docs/peers.md describes the exchange."""

import json
import logging
import re
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from hostwise._errors import HostwiseError, UsageError
from hostwise._runtime.deployment import Deployment
from hostwise._settings.model import Settings
from hostwise._stages.intake import Receipt, Rejection, to_entries
from hostwise._state.frontier import BATCH
from hostwise._state.records import Entry, Role
from hostwise._web.urls import redact

if TYPE_CHECKING:
    import requests

    from hostwise._api.crawl import Crawl

log = logging.getLogger("hostwise")

PEER_ROUTE = "/api/hostwise/peer"

_BATCH_BYTES = 2**20
_LONGEST_HOLD = 0.25
_LONGEST_ANSWER = 8 * 2**20
_TIMEOUT = 30.0
_ATTEMPTS = 3
_URLS_LOGGED = 5


@dataclass(frozen=True, slots=True)
class _Peer:
    name: str
    url: str
    token: str = field(repr=False)


class _Unavailable(HostwiseError):
    """Worth another try. A batch that arrives twice is de-duplicated."""


def send(
    deployment: Deployment, peer: str, items: Iterable[Entry | Rejection], *, crawl: str, token: str | None
) -> Receipt:
    """`peer` is a name in the settings, or the URL of a deployment's Flower."""
    import requests

    target, receipt = _find_peer(deployment.settings, peer, token), Receipt()
    with requests.Session() as session:
        for batch in _batches(items, receipt):
            if not (entries := _without_failed(deployment, batch, receipt)):
                continue
            try:
                answer = _post(session, deployment.settings, target, {"crawl": crawl, "urls": [*map(_wire, entries)]})
            except HostwiseError as error:
                taken = receipt.accepted + receipt.duplicates
                progress = f"; it had taken {taken:,} URLs, and sending those again does no harm" if taken else ""
                raise HostwiseError(f"peer {target.name} {error}{progress}") from None
            _settle(deployment, target, [entry.url for entry in entries], answer, receipt)
    return receipt


def receive(crawl: "Crawl", items: Sequence[object], *, origin: str) -> Receipt:
    """Admit what a peer sent. The receipt spells each URL as the peer did, so that the peer knows it again."""
    offered = [from_wire(item) for item in items]
    receipt = crawl._take_in(offered, "peer")
    # Admission has rewritten the entries' URLs in place, dropping the parameters that this crawl strips.
    spellings: dict[str, list[str]] = {}
    for item, entry in zip(items, offered, strict=True):
        if isinstance(entry, Entry):
            spellings.setdefault(entry.url, []).append(item["url"] if isinstance(item, dict) else str(item))
    receipt.error_urls = [sent for url in dict.fromkeys(receipt.error_urls) for sent in dict.fromkeys(spellings[url])]
    receipt.rejected = [
        Rejection(spellings[url].pop() if spellings.get(url) else url, why) for url, why in receipt.rejected
    ]

    dead = receipt.error_urls
    _count(crawl._deployment, received=len(items), rejected=len(receipt.rejected), rejected_dead=len(dead))
    if receipt.rejected:
        rejected = [rejection.url for rejection in receipt.rejected]
        log.info(
            "rejected %d URLs from the peer at %s, %d as dead: %s", len(rejected), origin, len(dead), _some(rejected)
        )
    return receipt


def from_wire(item: object) -> Entry | Rejection:
    """A URL, or an object with `url` and any of `priority`, `meta` and `sitemap`."""
    fields: dict[str, Any] = item if isinstance(item, dict) else {"url": item}
    role = Role.SITEMAP if fields.get("sitemap") is True else Role.SEED
    url: Any = fields.get("url")
    try:
        return next(to_entries([url], priority=fields.get("priority", 0), meta=fields.get("meta"), role=role))
    except UsageError as error:
        return Rejection(redact(str(url)), str(error)[:200])


def _wire(entry: Entry) -> object:
    extras = {"priority": entry.priority, "meta": json.loads(entry.meta or "{}"), "sitemap": entry.role == Role.SITEMAP}
    given = {key: value for key, value in extras.items() if value}
    return {"url": entry.url, **given} if given else entry.url


def _find_peer(settings: Settings, peer: str, token: str | None) -> _Peer:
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
    return _Peer(name, url.rstrip("/").removesuffix(PEER_ROUTE) + PEER_ROUTE, token)


def _batches(items: Iterable[Entry | Rejection], receipt: Receipt) -> Iterator[list[Entry]]:
    batch: list[Entry] = []
    size, due = 0, time.monotonic() + _LONGEST_HOLD
    try:
        for item in items:
            if isinstance(item, Rejection):
                receipt.rejected.append(item)
                continue
            batch.append(item)
            size += len(item.url) + len(item.meta or "")
            if len(batch) >= BATCH or size >= _BATCH_BYTES or time.monotonic() > due:
                yield batch
                batch, size, due = [], 0, time.monotonic() + _LONGEST_HOLD
    except Exception:
        yield batch  # what the caller's iterable gave before it failed is kept
        raise
    yield batch


def _without_failed(deployment: Deployment, batch: list[Entry], receipt: Receipt) -> list[Entry]:
    passed, withheld = [], []
    for entry, marks in zip(batch, deployment.state.marks.read([entry.url for entry in batch]), strict=True):
        if marks.dead:
            receipt._reject(entry.url, "dead", f"not sent: known to be dead ({marks.dead.reason})")
        elif marks.exhausted_until:
            receipt._reject(entry.url, "refused", "not sent: ran out of retries here not long ago (dead.retry_after)")
        else:
            passed.append(entry)
            continue
        withheld.append(entry.url)
    if withheld:
        _count(deployment, withheld=len(withheld))
        log.info("withheld %d dead or exhausted URLs from a peer: %s", len(withheld), _some(withheld))
    return passed


def _settle(deployment: Deployment, peer: _Peer, sent: list[str], answer: dict[str, Any], receipt: Receipt) -> None:
    """A field that is missing or senseless counts as empty, and a peer is believed only about this request's URLs."""
    known, reasons = set(sent), {}
    for item in _listed(answer.get("rejected")):
        if isinstance(item, dict) and isinstance(url := item.get("url"), str) and url in known:
            reason = item.get("reason")
            reasons[url] = redact(reason.replace(peer.token, "***")) if isinstance(reason, str) else "no reason given"
    reported = _listed(answer.get("error_urls"))
    dead = list(dict.fromkeys(url for url in reported if isinstance(url, str) and url in known))
    if strays := sum(not (isinstance(url, str) and url in known) for url in reported):
        log.warning("ignored %d of peer %s's error_urls, which were not sent to it", strays, peer.name)
    reasons |= dict.fromkeys(dead, "known there to be dead")
    deployment.state.marks.mark_dead(dead, f"reported dead by peer {peer.name}")

    rejected = [Rejection(url, f"peer {peer.name}: {reasons[url]}") for url in sent if url in reasons]
    taken, duplicates = len(sent) - len(rejected), answer.get("duplicates")
    duplicates = duplicates if type(duplicates) is int and 0 <= duplicates <= taken else 0
    receipt.accepted += taken - duplicates
    receipt.duplicates += duplicates
    receipt.rejected += rejected
    receipt.error_urls += dead
    _count(deployment, sent=len(sent), refused=len(rejected), refused_dead=len(dead))
    if rejected:
        log.info("peer %s rejected %d URLs, %d as dead: %s", peer.name, len(rejected), len(dead), _some([*reasons]))


def _post(session: "requests.Session", settings: Settings, peer: _Peer, message: object) -> dict[str, Any]:
    from tenacity import Retrying, retry_if_exception_type, stop_after_attempt, wait_exponential

    retrying = Retrying(
        retry=retry_if_exception_type(_Unavailable),
        stop=stop_after_attempt(_ATTEMPTS),
        wait=wait_exponential(multiplier=0.25),
        reraise=True,
    )
    return retrying(_post_once, session, settings, peer, json.dumps(message, separators=(",", ":")).encode())


def _post_once(session: "requests.Session", settings: Settings, peer: _Peer, body: bytes) -> dict[str, Any]:
    import requests
    from urllib3.exceptions import HTTPError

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


def _read_answer(peer: _Peer, status: int, content: bytes) -> dict[str, Any]:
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


def _listed(value: object) -> list[Any]:
    return value if isinstance(value, list) else []


def _count(deployment: Deployment, **counts: int) -> None:
    deployment.state.fleet.count({f"peer:{name}": count for name, count in counts.items()})


def _some(urls: list[str]) -> str:
    return ", ".join(map(redact, urls[:_URLS_LOGGED])) + (", ..." if len(urls) > _URLS_LOGGED else "")
