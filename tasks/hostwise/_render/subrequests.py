"""A page's requests: each is submitted to the frontier, and answered from the WARC files."""

import asyncio
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from hashlib import blake2b

from hostwise._archive.reader import open_response
from hostwise._core.frontier.entries import to_entries
from hostwise._core.frontier.requeue import WITH_PAGE
from hostwise._core.frontier.rules import CrawlRules
from hostwise._core.state.rows import Stored
from hostwise._core.state.sites import NAME_FIELD
from hostwise._core.state.state import State
from hostwise._core.upkeep import healing
from hostwise._errors import DataLost, Expired
from hostwise._handlers.runner import Postponed, StageTrouble, Work
from hostwise._http.codings import BodyOverLimit, CorruptBody
from hostwise._http.cookies import CookieJar
from hostwise._model.credentials import has_credentials
from hostwise._model.receipt import Rejection
from hostwise._model.records import (
    HELD_OPEN,
    MAX_PRIORITY,
    Entry,
    Location,
    Ref,
    Role,
    Sent,
    Verdict,
    encode,
    stored_copy,
)
from hostwise._model.request import Request
from hostwise._render.messages import BrowserRequest, BrowserResponse, HeldOpen
from hostwise._render.polls import without_cache_busters
from hostwise._render.renderings import PutBack, Renderings
from hostwise._render.site_rules import sent_as
from hostwise._settings.model import Settings
from hostwise._settings.per_host import PerHost
from hostwise._tickets.listener import Listener
from hostwise._tickets.store import TicketStore
from hostwise._tickets.tracker import TicketTracker
from hostwise._web.urls import host_of, origin_of, redact

_CODE = frozenset({"Script", "Stylesheet"})
_MEDIA = frozenset({"Image", "Media", "Font"})
# The rest are beacons, reports, prefetches and endless streams. "Other" is a worker's script.
_DATA = frozenset({"XHR", "Fetch", "Document", "Other"})
_ALLOW_ORIGIN = "access-control-allow-origin"
_CLOSED = "the crawl was cancelled, or reached its time limit, before the page was rendered"
_MOST_REPEATS = 5
_MOST_REMARKS = 5
_SOONEST_LOOK = 5.0
_WAIT_FOR_REFETCH = 1.0
# The turn writes these itself, and a body is fetched whole.
_NOT_SENT = ("user-agent", "referer", "cookie", "accept-encoding", "range", "if-", "sec-", "upgrade-insecure-requests")
# These describe the bytes on the wire, or would make the browser do something other than show the response.
_NOT_SHOWN = frozenset({"content-encoding", "content-length", "transfer-encoding", "content-disposition", "set-cookie"})


class Gateway:
    """The parts that a process's pages share."""

    def __init__(self, state: State, settings: Settings) -> None:
        self.state, self.per_host, self.most_requests = state, PerHost(settings), settings.render.max_requests
        self.patience = settings.render.patience
        self._tickets, self.renderings = TicketStore(state.database), Renderings(state)
        self._tracker, self._listener = TicketTracker(state, settings), Listener(self._tickets)

    async def result_of(self, crawl: CrawlRules, entry: Entry, fresh_since: float | None) -> Stored:
        ticket = self._tracker.submit(crawl, entry, asked_at=fresh_since or 0.0, fresh_since=fresh_since)
        stored = await asyncio.wrap_future(self._listener.listen(ticket))
        self._tickets.forget(ticket)
        # A ticket follows a requisite's redirects, but the browser must see each hop.
        return stored if stored[0].id == entry.id else self.state.results.find(crawl.id, entry) or stored

    def response(self, url: str, location: Location) -> BrowserResponse:
        stored = self.state.roots.read(lambda blobs: open_response(blobs, location))
        headers = {name: value for name, value in stored.headers.items() if name not in _NOT_SHOWN}
        body = stored.content(self.per_host(host_of(url)).http.max_body)
        return BrowserResponse(stored.status, headers, body, sets_cookies="set-cookie" in stored.headers)


class Subrequests:
    """The `Network` of one render.

    A sub-request has a key, so it never stands in for a page of the same URL. Code and media have one key for the whole
    crawl. Data has one for each page and each time that the page asks, so only a render that was put back reuses it.
    """

    def __init__(self, gateway: Gateway, crawl: CrawlRules, work: Work, last_rendered_at: float | None) -> None:
        self.loaded: set[str] = set()
        self.own_requests: set[Ref] = set()  # which no other page has sent before
        self._gateway, self._state, self._crawl = gateway, gateway.state, crawl
        self._page, self._fetched_at = work.entry, work.verdict.at or 0
        self._last_rendered_at = last_rendered_at
        self._before = self._gateway.renderings.progress(crawl.id, work.entry, self._fetched_at)
        # Counted across renders: URLs with a random part are new each time, and must not put a page back for ever.
        self._sent, self._waited_for = self._before.requests_sent, self._before.waits_for
        self._repeats: Counter[bytes] = Counter()
        self._most_repeats = _MOST_REPEATS
        self._waiting: Counter[str] = Counter()  # by origin
        self._failures: dict[str, str] = {}
        own = {} if work.entry.headers is None else self._state.frontier.headers_of(crawl.id, work.entry)
        self._credentials = own if has_credentials(own) else {}
        self._is_on_its_own = bool(self._credentials) or work.entry.sent == Sent.ON_ITS_OWN

    def cookies_of_page(self) -> dict[str, str]:
        """Those that its scripts may see."""
        return {} if self._is_on_its_own else self._jar(self._page.url).for_scripts(self._page.url, self._state.now())

    def is_wanted(self, request: BrowserRequest) -> bool:
        kind, headers = request.resource_type, request.headers
        if "sec-purpose" in headers or headers.get("accept") == "text/event-stream":
            return False
        if kind == "Other" and headers.get("accept", "").startswith("image/"):
            return False  # the browser's own request for an icon
        if not (kind in _CODE or kind in _DATA or (kind in _MEDIA and self._crawl.options.requisites)):
            return False
        if self._crawl.excludes(request.url):
            return self._fail(request, "it matches --exclude")
        return self._may_repeat(request)

    async def fetch(self, request: BrowserRequest) -> BrowserResponse | None:
        if not self._may_repeat(request):  # it has waited in the tab behind others like it
            return None
        asked_at = self._state.now()
        self._repeats[_identity(request)] += 1
        if isinstance(entry := self._entry_for(request), Rejection):
            self._fail(request, entry.reason)
        elif stored := await self._result_of(request, entry):
            if stored[0].role == Role.SUBREQUEST and stored[0].parent == self._page.url:
                self.own_requests.add(Ref(f"http://{host_of(entry.url)}/", stored[0].id))
            if stored[1].reason == HELD_OPEN:
                raise HeldOpen
            self.loaded.add(entry.url)
            took = self._state.now() - sent_at if (sent_at := stored[1].at or 0) >= asked_at else 0.0
            response = self._response_to(request, *stored, shows_cookies=entry.sent == Sent.AS_CRAWL)
            return response and replace(response, took=took)
        return None

    def note_action(self) -> None:
        self._most_repeats += 1

    def check_hosts(self) -> None:
        self._check(list(+self._waiting))

    def check_before_loading(self) -> None:
        """Raise, and so spare the browser, if the page's requests could not be sent now."""
        closes_at = self._state.crawls.counts(self._crawl.id).closes_at
        if closes_at and closes_at <= self._state.now():
            raise StageTrouble(_CLOSED)
        self._check(self._before.waits_for)

    def note_put_back(self) -> None:
        progress = PutBack(self._sent, self._waited_for)
        self._gateway.renderings.note_progress(self._crawl.id, self._page, self._fetched_at, progress)

    def remarks(self) -> list[str]:
        lines = [f"Its request for {url:.200} failed: {why:.200}." for url, why in self._failures.items()]
        more = len(lines) - _MOST_REMARKS
        return [*lines[:_MOST_REMARKS], f"So did {more} more."] if more > 0 else lines

    def _may_repeat(self, request: BrowserRequest) -> bool:
        if _is_shared(request) or self._repeats[_identity(request)] < self._most_repeats:
            return True
        return self._fail(request, f"the page had sent it {self._most_repeats} times")

    def _check(self, origins: Sequence[str]) -> None:
        self._waited_for = tuple(origins)
        for origin, host in zip(origins, self._state.hosts.read([host_of(origin) for origin in origins]), strict=True):
            sites = filter(None, map(host.sites.get, (NAME_FIELD, origin)))
            pauses = [site.until for site in sites if site.state == "suspended"]
            until = max([*pauses, host.gate.block.until if host.gate.block else 0.0])
            if until > host.gate.now:
                # An operator may lift a block early, so the page looks again after a tenth of its age.
                age = host.gate.now - self._fetched_at
                raise Postponed(min(until - host.gate.now, max(_SOONEST_LOOK, age / 10)))

    def _entry_for(self, request: BrowserRequest) -> Entry | Rejection:
        page, identity = self._page, _identity(request)
        wanted = Request(request.url, method=request.method, headers=_headers_of(request), data=request.body)
        priority = min(page.priority + 1, MAX_PRIORITY)
        entry = next(to_entries(wanted, priority=priority, role=Role.SUBREQUEST, depth=page.depth, parent=page.url))
        if isinstance(entry, Rejection):
            return entry
        entry.sent = sent_as(request, entry.url, page.url, is_page_on_its_own=self._is_on_its_own)
        self._add_secrets(request, entry)
        if not _is_shared(request):
            identity += encode((page.id, self._repeats[identity]))
            entry.patience = self._gateway.patience
        if entry.sent:  # an answer that was fetched with some credentials must not be reused with others
            identity += encode((entry.sent, page.id if entry.sent == Sent.ON_ITS_OWN else None))
        entry.key = f"subrequest:{blake2b(identity, digest_size=12).hexdigest()}"
        return entry

    def _add_secrets(self, request: BrowserRequest, entry: Entry) -> None:
        """The turn adds the jar's cookies. Those that a script has set go only with that page's requests."""
        is_home = entry.sent == Sent.ON_ITS_OWN and origin_of(entry.url) == origin_of(self._page.url)
        headers = {name.title(): value for name, value in self._credentials.items()} if is_home else {}
        cookies = _cookies_in(headers.pop("Cookie", "") if request.has_cookies else "")
        if "cookie" in request.headers and self._gateway.per_host(host_of(entry.url)).http.cookies:
            of_jar = self._jar(entry.url).header(entry.url, self._state.now()) if entry.sent == Sent.AS_CRAWL else None
            known = _cookies_in(of_jar or "")
            cookies |= {
                name: pair for name, pair in _cookies_in(request.headers["cookie"]).items() if name not in known
            }
        headers.pop("Cookie", None)
        headers |= (entry.headers or {}) | ({"Cookie": "; ".join(cookies.values())} if cookies else {})
        entry.headers = headers or None

    def _jar(self, url: str) -> CookieJar:
        session = self._state.sessions.open(self._crawl.spec, url)
        is_used = session.credentials or self._gateway.per_host(host_of(url)).http.cookies
        return session.jar() if is_used else CookieJar({})

    def _is_sent_alike(self, entry: Entry, requisite: Entry) -> bool:
        """Whether the requisite's answer will do for this sub-request.

        A requisite is sent with all of the crawl's credentials, and the sub-request may be allowed fewer.
        """
        if entry.sent in (Sent.AS_CRAWL, Sent.ON_ITS_OWN):
            return entry.sent == Sent.AS_CRAWL
        has_secrets = self._gateway.per_host(host_of(entry.url)).has_secrets
        return not has_secrets and self._state.sessions.are_public(self._crawl.spec, [requisite])[0]

    async def _result_of(self, request: BrowserRequest, entry: Entry) -> Stored | None:
        state, crawl = self._state, self._crawl
        fresh_since = self._last_rendered_at if _is_shared(request) else self._fetched_at
        if _is_shared(request) and crawl.options.requisites and "origin" not in request.headers:
            requisite = Entry(crawl.clean(entry.url), Role.REQUISITE, entry.depth, entry.parent, entry.priority)
            if self._is_sent_alike(entry, requisite) and state.frontier.has_queued(crawl.id, [requisite])[0]:
                entry, fresh_since = requisite, None
        stored = state.results.find(crawl.id, entry)
        if stored and stored[1].outcome != "expired" and (stored[1].at or 0) >= (fresh_since or 0):
            return stored
        if not stored and not state.frontier.has_queued(crawl.id, [entry])[0]:
            if self._sent >= self._gateway.most_requests:
                self._fail(request, f"the page had sent {self._sent} requests (render.max_requests)")
                return None
            self._sent += 1
        self._waiting[origin_of(entry.url)] += 1
        try:
            return await self._gateway.result_of(crawl, entry, fresh_since)
        finally:
            self._waiting[origin_of(entry.url)] -= 1

    def _response_to(
        self, request: BrowserRequest, entry: Entry, verdict: Verdict, *, shows_cookies: bool
    ) -> BrowserResponse | None:
        if verdict.outcome == "expired":
            raise StageTrouble(_CLOSED)
        copy = stored_copy(entry, verdict) if verdict.outcome in WITH_PAGE else None
        if not copy and verdict.outcome != "redirected":
            self._fail(request, verdict.reason or verdict.outcome)
        if not (location := copy.body if copy else verdict.warc):
            # An error that was retried has no record, but a script may act on its status.
            return BrowserResponse(verdict.status, {}, b"") if verdict.status and verdict.status >= 400 else None
        try:
            response = self._gateway.response(entry.url, location)
        except DataLost as error:
            with suppress(Expired):
                stored = entry, verdict
                is_replaced = healing.replacement_of(self._state, self._crawl.id, stored)
                if not (is_replaced or healing.fetch_anew(self._state, self._crawl.id, stored)):
                    raise StageTrouble(f"the answer to its request for {redact(entry.url)} is lost: {error}") from None
            raise Postponed(_WAIT_FOR_REFETCH) from None
        except (CorruptBody, BodyOverLimit) as error:
            self._fail(request, str(error))
            return None
        if shows_cookies and response.sets_cookies:  # the archive hides their values, and the jar has them
            response.cookies.update(self._jar(entry.url).for_scripts(entry.url, self._state.now()))
        if _is_shared(request):
            response.headers["cache-control"] = "no-store"  # the tab's next page may be another crawl's
            if "origin" in request.headers and _ALLOW_ORIGIN in response.headers:
                response.headers[_ALLOW_ORIGIN] = request.headers["origin"]  # it may name the first site that asked
        return response

    def _fail(self, request: BrowserRequest, why: str) -> bool:
        self._failures[redact(request.url)] = why
        return False


def _is_shared(request: BrowserRequest) -> bool:
    return request.method == "GET" and (request.resource_type in _CODE or request.resource_type in _MEDIA)


def _identity(request: BrowserRequest) -> bytes:
    url = without_cache_busters(request.url, time.time())
    if _is_shared(request):
        return encode((url, "origin" in request.headers))  # a server may allow CORS only when it is asked to
    return encode((request.method, url, request.body))


def _headers_of(request: BrowserRequest) -> dict[str, str]:
    return {name.title(): value for name, value in request.headers.items() if not name.startswith(_NOT_SENT)}


def _cookies_in(header: str) -> dict[str, str]:
    """Each `name=value`, by name."""
    return {pair.partition("=")[0]: pair for pair in header.split("; ") if pair}
