"""One page in the browser: its requests are answered, its time is kept, and its document is taken when it is done."""

import asyncio
import contextlib
import math
import re
import time
from base64 import b64decode, b64encode
from collections import defaultdict
from collections.abc import Awaitable, Coroutine
from http.client import responses
from typing import Any

from playwright.async_api import CDPSession, Page
from playwright.async_api import Error as PlaywrightError

from hostwise._handlers.runner import Postponed
from hostwise._model.records import REDIRECT_STATUSES
from hostwise._render import scripts
from hostwise._render.clicking import click
from hostwise._render.messages import BrowserRequest, BrowserResponse, HeldOpen, Network, RenderFailed, Snapshot
from hostwise._render.polls import Polls, endpoint_of
from hostwise._settings.crawl_options import CrawlOptions
from hostwise._settings.model import Http
from hostwise._settings.render import Render
from hostwise._settings.units import describe_duration
from hostwise._web import display
from hostwise._web.urls import host_of, is_ip, origin_of, redact, registered_domain, without_route

_PROBE = "hostwise-same-site"
_TICK = 0.05
_CHECK_HOSTS_EVERY = 0.25
_PUT_BACK_FOR = 5.0
_TIME_FOR_A_SNAPSHOT = 10.0
_TIME_FOR_FRAMES = 3.0
_WIDTH, _TALLEST_SCREENSHOT = 1280, 16_000
_CLOSED_SHADOW_ROOT = re.compile(rb"""(<template\s[^<>]*shadowrootmode=["']?)closed""", re.IGNORECASE)
_WHAT_HTML_SHOWS = {
    "blocks": sorted(display.BLOCKS),
    "neverShown": sorted(display.NEVER_SHOWN),
    "names": {"display": display.DISPLAY, "before": display.BEFORE, "after": display.AFTER, "frame": display.FRAME},
}


class Tab:
    def __init__(
        self, url: str, response: BrowserResponse, network: Network, options: CrawlOptions, settings: Render, http: Http
    ) -> None:
        """`response` is what the turn fetched for `url`."""
        self.user_agent = http.user_agent
        self.origins: set[str] = set()  # of its frames, which may have stored something
        self._url, self._response, self._network = url, response, network
        self._options, self._settings, self._longest = options, settings, http.max_body
        self._main_frame: str | None = None
        self._leads_to: str | None = None
        self._pending, self._active_at = 0, 0.0
        self._own_time = 0.0  # the seconds that it would have taken without our pace and our queues
        self._polls, self._one_poll_at_a_time = Polls(), defaultdict[str, asyncio.Lock](asyncio.Lock)
        self._unanswered: dict[str, str] = {}  # a URL for each endpoint
        self._clicks, self._clicked_links = 0, list[str]()
        self._tasks: set[asyncio.Task[None]] = set()

    def take(self, event: dict[str, Any]) -> None:
        """A `Fetch.requestPaused` event."""
        self._start(self._answer(event))

    async def load(self, page: Page, session: CDPSession, *, alongside: Coroutine[None, None, None]) -> Snapshot:
        """Whatever any of its tasks raises ends the render."""
        self._context, self._session = page.context, session
        self._outcome: asyncio.Future[Snapshot] = asyncio.get_running_loop().create_future()
        self._start(alongside)
        self._start(self._keep_time())
        self._start(self._run(page))
        try:
            return await self._outcome
        finally:
            for task in self._tasks:
                task.cancel()
            await asyncio.gather(*self._tasks, return_exceptions=True)

    def _start(self, work: Coroutine[None, None, None]) -> None:
        if self._outcome.done():
            return work.close()
        self._tasks.add(task := asyncio.create_task(work))
        return task.add_done_callback(self._on_task_end)

    def _on_task_end(self, task: asyncio.Task[None]) -> None:
        self._tasks.discard(task)
        if not task.cancelled() and (error := task.exception()) and not self._outcome.done():
            self._outcome.set_exception(error)

    async def _run(self, page: Page) -> None:
        await self._set_probe()
        await self._set_cookies(self._url, self._response)
        await page.goto(self._url, wait_until="commit", timeout=0)
        is_done = await self._act(page)
        screenshot = await self._screenshot(page) if self._options.screenshot else None
        html = await page.evaluate(scripts.SERIALIZE, {"longest": self._longest, **_WHAT_HTML_SHOWS})
        if not isinstance(html, str):
            raise RenderFailed("the rendered document is larger than http.max_body")
        if not page.url.startswith("http"):
            raise RenderFailed(f"the page sent the browser to {page.url:.80}")
        if not self._outcome.done():
            ways_on = (self._leads_to, self._remarks(is_done), tuple(self._clicked_links))
            self._outcome.set_result(Snapshot(page.url, html, screenshot, *ways_on))

    async def _act(self, page: Page) -> bool:
        """Wait, click and scroll as the crawl says. False if the time ran out."""
        button, selector, scrolls = self._options.click, self._options.wait_for, self._options.scroll
        # What a crawl waits for may come only after a click, and its button only with what it waits for.
        is_done = await self._settle(page, None if button else selector)
        if is_done and self._options.wait:
            await asyncio.sleep(min(self._options.wait, self._settings.timeout - self._own_time))
            is_done = await self._settle(page)
        while is_done:
            is_there = await self._is_ready(page, selector)
            if button and await self._click(page, button):
                is_done = await self._settle_after_action(page)
            elif not is_there and button:
                is_done = await self._settle(page)
            elif scrolls and await page.evaluate(scripts.SCROLL_TO_END):
                scrolls, is_done = scrolls - 1, await self._settle_after_action(page)
            else:
                return True
        return False

    async def _click(self, page: Page, button: str) -> bool:
        if self._clicks >= self._options.clicks or self._clicked_links or self._leads_to:
            return False
        self._clicks += 1  # counted first, because `_navigate` must know of the click when its request comes
        has_clicked = await click(page, button)
        self._clicks -= not has_clicked
        return has_clicked

    async def _settle_after_action(self, page: Page) -> bool:
        self._polls.acted()
        self._network.note_action()
        return await self._settle(page)

    async def _settle(self, page: Page, selector: str | None = None) -> bool:
        """False if the time ran out.

        A busy browser makes no requests either, so the quiet counts only while it answers promptly.
        """
        was_ready, half_quiet = False, max(_TICK, self._settings.quiet / 2)
        while self._own_time < self._settings.timeout:
            asked_at = time.monotonic()
            if was_ready:
                await self._context.cookies()  # answered by Chromium's network process, which every request passes
            is_ready = await self._is_ready(page, selector)
            if is_ready and selector:
                return True
            if not (is_ready and was_ready) or time.monotonic() - asked_at > half_quiet:
                self._active_at = time.monotonic()
            elif await self._is_quiet(page):
                return True
            was_ready = is_ready
            quiet_left = self._active_at + self._settings.quiet - time.monotonic()
            await asyncio.sleep(max(_TICK, min(quiet_left, half_quiet)) if is_ready else _TICK)
            while self._pending and not selector:
                await asyncio.sleep(_TICK)
        while self._pending:  # they were asked for in time, and have only been waiting behind a slow one
            await asyncio.sleep(_TICK)
        await asyncio.sleep(_TICK)
        return False

    async def _is_quiet(self, page: Page) -> bool:
        """A frame that is slow to load makes no requests meanwhile. Some never end, so the wait for them is bounded."""
        is_loaded = await self._holds(page.evaluate(scripts.IS_LOADED))
        needed = self._settings.quiet + (0 if is_loaded or self._leads_to else _TIME_FOR_FRAMES)
        return not self._is_busy() and time.monotonic() - self._active_at >= needed

    def _is_busy(self) -> bool:
        return bool(self._pending) or any(lock.locked() for lock in self._one_poll_at_a_time.values())

    async def _is_ready(self, page: Page, selector: str | None) -> bool:
        if self._leads_to is not None:
            return True
        return await self._holds(
            page.locator(f"css={selector}").count() if selector else page.evaluate(scripts.IS_PARSED)
        )

    async def _holds(self, question: Awaitable[object]) -> bool:
        try:
            return bool(await question)
        except PlaywrightError as error:
            if "context was destroyed" in str(error):  # a click is loading the page again
                return False
            raise

    async def _keep_time(self) -> None:
        waited = checked = 0.0
        while self._own_time < self._settings.timeout + min(self._settings.timeout, _TIME_FOR_A_SNAPSHOT):
            began = time.monotonic()
            await asyncio.sleep(_TICK)
            if not self._pending:
                self._own_time += time.monotonic() - began
            elif (waited := waited + time.monotonic() - began) > self._settings.max_wait:
                raise Postponed(_PUT_BACK_FOR)  # its answers so far are in the archive
            elif waited > checked + _CHECK_HOSTS_EVERY:
                checked = waited
                self._network.check_hosts()
        raise RenderFailed(f"the page hung for {describe_duration(self._settings.timeout)} (render.timeout)")

    def _remarks(self, is_done: bool) -> tuple[str, ...]:
        remarks = [] if is_done else [self._late()]
        if self._options.click:
            times = "once" if self._clicks == 1 else f"{self._clicks} times"
            limit = ", which is the limit (--clicks)" if self._clicks == self._options.clicks else ""
            remarks.append(
                f"{self._options.click} was clicked {times}{limit}."
                if self._clicks
                else f"{self._options.click} was not there to click."
            )
        for url in list(self._unanswered.values())[:3]:
            remarks.append(f"It was taken without an answer from {redact(url)}, which would outlast render.timeout.")
        return tuple(remarks)

    def _late(self) -> str:
        what = f"{self._options.wait_for} had not appeared, or it" if self._options.wait_for else "It"
        return f"{what} was still busy after {describe_duration(self._settings.timeout)} (render.timeout)."

    async def _screenshot(self, page: Page) -> bytes:
        return await page.screenshot(
            full_page=True, clip={"x": 0, "y": 0, "width": _WIDTH, "height": _TALLEST_SCREENSHOT}, timeout=0
        )

    async def _answer(self, event: dict[str, Any]) -> None:
        request = _request_of(event, self._main_frame)
        if request.resource_type == "Document":
            self.origins.add(origin_of(request.url))
        if request.resource_type == "Document" and self._main_frame is None:
            self._main_frame = event["frameId"]
            await self._reply(event, self._response)
        elif request.resource_type == "Document" and event["frameId"] == self._main_frame:
            await self._navigate(event, request)
        elif self._main_frame and self._network.is_wanted(request):
            # One that is held open gets no answer, as in any browser. An error would show in the page.
            with contextlib.suppress(HeldOpen):
                await self._reply(event, await self._fetch(request))
        else:
            await self._reply(event, None)

    async def _navigate(self, event: dict[str, Any], request: BrowserRequest) -> None:
        """Another page is never shown: aborting leaves this one in place.

        But a click may post a form or set a cookie, and then come back to this page, which now shows more.
        """
        target = request.url + event["request"].get("urlFragment", "")
        if not self._clicks:
            self._leads_to = target if request.method == "GET" else self._leads_to
        elif self._network.is_wanted(request):
            with contextlib.suppress(HeldOpen):
                response = await self._fetch(request)
                is_back = request.url == without_route(self._url)
                if response and (response.status in REDIRECT_STATUSES or (is_back and response.status == 200)):
                    return await self._reply(event, response)
            self._clicked_links += [target] if request.method == "GET" else []
        return await self._reply(event, None, failure="Aborted")

    async def _fetch(self, request: BrowserRequest) -> BrowserResponse | None:
        """The page's clock stops while it waits for us, unless it is only polling, which would never end."""
        endpoint = endpoint_of(request.method, request.url, request.body)
        if self._polls.asked(endpoint, time.monotonic()) and _may_be_poll(request):
            async with self._one_poll_at_a_time[endpoint]:  # a timer can ask faster than the pace allows
                return await self._fetch_in_time(request, endpoint)
        self._pending += 1
        try:
            return await self._fetch_in_time(request, endpoint)
        finally:
            self._pending -= 1

    async def _fetch_in_time(self, request: BrowserRequest, endpoint: str) -> BrowserResponse | None:
        asked_at = self._own_time
        if _may_be_poll(request) and self._polls.would_outlast(endpoint, self._settings.timeout - asked_at):
            self._unanswered.setdefault(endpoint, request.url)
            raise HeldOpen
        try:
            response = await self._network.fetch(request)
        except HeldOpen:
            self._polls.answered(endpoint, b"", math.inf, time.monotonic())
            self._unanswered.setdefault(endpoint, request.url)
            raise
        finally:
            self._active_at = time.monotonic()
        if response:
            # A browser would have had several requests under way at once, so their times do not add up.
            self._own_time = max(self._own_time, min(asked_at + response.took, self._settings.timeout))
            await self._set_cookies(request.url, response)
        self._polls.answered(
            endpoint, response.body if response else b"", response.took if response else 0, time.monotonic()
        )
        return response

    async def _reply(self, event: dict[str, Any], response: BrowserResponse | None, failure: str = "Failed") -> None:
        which = {"requestId": event["requestId"]}
        if response:
            with contextlib.suppress(PlaywrightError):  # Chromium may refuse a header
                await self._session.send("Fetch.fulfillRequest", which | _fulfilment(response))
                return
        with contextlib.suppress(PlaywrightError):  # the page may have withdrawn the request
            await self._session.send("Fetch.failRequest", which | {"errorReason": failure})

    async def _set_probe(self) -> None:
        """Set a SameSite cookie as a probe.

        The real cookies stay in the crawl's jar, and go with those requests to which the browser adds the probe.
        """
        probe: Any = {"name": _PROBE, "value": "1", "httpOnly": True, "sameSite": "Strict"}
        await self._context.add_cookies([probe | {"url": origin_of(self._url)}])
        if not is_ip(host := host_of(self._url)):
            with contextlib.suppress(PlaywrightError):  # Chromium has a list of public suffixes of its own
                await self._context.add_cookies([probe | {"domain": f".{registered_domain(host)}", "path": "/"}])

    async def _set_cookies(self, url: str, response: BrowserResponse) -> None:
        for name, value in response.cookies.items():
            with contextlib.suppress(PlaywrightError):  # Chromium is stricter than the jar
                await self._context.add_cookies([{"name": name, "value": value, "url": origin_of(url)}])


def _may_be_poll(request: BrowserRequest) -> bool:
    is_jsonp = request.resource_type == "Script" and "callback=" in request.url.lower()
    return is_jsonp or request.resource_type in ("XHR", "Fetch")


def _request_of(event: dict[str, Any], main_frame: str | None) -> BrowserRequest:
    sent = event["request"]
    headers = {name.lower(): value for name, value in sent["headers"].items()}
    body = b"".join(b64decode(part.get("bytes", "")) for part in sent.get("postDataEntries", ()))
    cookies = headers.pop("cookie", "").split("; ")
    if others := "; ".join(pair for pair in cookies if pair != f"{_PROBE}=1"):
        headers["cookie"] = others
    context = (f"{_PROBE}=1" in cookies, event["frameId"] == main_frame)
    return BrowserRequest(sent["url"], sent["method"], headers, body or None, event["resourceType"], *context)


def _fulfilment(response: BrowserResponse) -> dict[str, Any]:
    headers = [{"name": name, "value": line} for name, value in response.headers.items() for line in value.split("\n")]
    is_page = "html" in response.headers.get("content-type", "html")
    body = _CLOSED_SHADOW_ROOT.sub(rb"\1open", response.body) if is_page else response.body
    return {
        "responseCode": response.status,
        "responsePhrase": responses.get(response.status, "Unknown"),
        "responseHeaders": headers,
        "body": b64encode(body).decode(),
    }
