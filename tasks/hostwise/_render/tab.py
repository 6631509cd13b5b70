"""One page in the browser: its requests are answered, its time is kept, and its document is taken when it is done."""

import asyncio
import contextlib
import time
from base64 import b64decode, b64encode
from collections.abc import Coroutine
from http.client import responses
from typing import Any

from playwright.async_api import CDPSession, Page
from playwright.async_api import Error as PlaywrightError

from hostwise._handlers.runner import Postponed
from hostwise._render.messages import BrowserRequest, BrowserResponse, Network, RenderFailed, Snapshot
from hostwise._settings.crawl_options import CrawlOptions
from hostwise._settings.model import Http
from hostwise._settings.render import Render
from hostwise._settings.units import describe_duration
from hostwise._web.urls import host_of, is_ip, origin_of, registered_domain

_PROBE = "hostwise-same-site"
_TICK = 0.05
_CHECK_HOSTS_EVERY = 0.25
_PUT_BACK_FOR = 5.0
_TIME_FOR_A_SNAPSHOT = 10.0
_WIDTH, _TALLEST_SCREENSHOT = 1280, 16_000

_IS_READY = """selector => selector ? !!document.querySelector(selector) : document.readyState != "loading" """
# A screen at a time, so that whatever loads when it comes into view does. True if the page moved.
_SCROLL_TO_END = """async () => {
    const start = scrollY, end = document.documentElement.scrollHeight;
    for (let top = start; top < end; top += innerHeight) {
        scrollTo({top: top + innerHeight, behavior: "instant"});
        await new Promise(done => requestAnimationFrame(() => setTimeout(done)));
    }
    return scrollY > start;
}"""
# Open shadow roots are written as <template> elements, so that their links and text are not lost.
_SERIALIZE = """longest => {
    const root = document.documentElement, shadowRoots = [];
    if (!root) return "";
    const collect = parent => parent.querySelectorAll("*").forEach(({shadowRoot}) => {
        if (shadowRoot) { shadowRoots.push(shadowRoot); collect(shadowRoot); }
    });
    collect(root);
    const doctype = document.doctype ? new XMLSerializer().serializeToString(document.doctype) : "";
    const opening = root.cloneNode().outerHTML.replace(/<\\/[^<]*$/, "");
    const html = `${doctype}${opening}${root.getHTML({shadowRoots})}</${root.localName}>`;
    return html.length > longest ? null : html.toWellFormed();
}"""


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
        self._own_time = 0.0  # without the time in which it waited for us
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
        is_done = await self._settle(page, self._options.wait_for)
        if is_done and self._options.wait:
            await asyncio.sleep(min(self._options.wait, self._settings.timeout - self._own_time))
            is_done = await self._settle(page, None)
        for _ in range(self._options.scroll if is_done else 0):
            has_moved, self._active_at = await page.evaluate(_SCROLL_TO_END), time.monotonic()
            if not has_moved or not (is_done := await self._settle(page, None)):
                break
        if not isinstance(html := await page.evaluate(_SERIALIZE, self._longest), str):
            raise RenderFailed("the rendered document is larger than http.max_body")
        if not page.url.startswith("http"):
            raise RenderFailed(f"the page sent the browser to {page.url:.80}")
        screenshot = await self._screenshot(page) if self._options.screenshot else None
        if not self._outcome.done():
            remarks = () if is_done else (self._late(),)
            self._outcome.set_result(Snapshot(page.url, html, screenshot, self._leads_to, remarks))

    async def _settle(self, page: Page, selector: str | None) -> bool:
        """False if the time ran out. The page is asked twice, because a busy one makes no requests either."""
        was_ready = False
        while self._own_time < self._settings.timeout:
            asked_at = time.monotonic()
            is_ready = await page.evaluate(_IS_READY, selector) or self._leads_to is not None
            if is_ready and selector:
                return True
            if not (is_ready and was_ready) or time.monotonic() - asked_at > self._settings.quiet / 2:
                self._active_at = time.monotonic()
            elif not self._pending and time.monotonic() - self._active_at >= self._settings.quiet:
                return True
            was_ready = is_ready
            await asyncio.sleep(
                max(_TICK, self._active_at + self._settings.quiet - time.monotonic()) if is_ready else _TICK
            )
            while self._pending and not selector:
                await asyncio.sleep(_TICK)
        return False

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
            # That is another page. Aborting leaves this one in place.
            self._leads_to = request.url if request.method == "GET" else self._leads_to
            await self._reply(event, None, failure="Aborted")
        elif self._main_frame and self._network.is_wanted(request):
            await self._fetch(event, request)
        else:
            await self._reply(event, None)

    async def _fetch(self, event: dict[str, Any], request: BrowserRequest) -> None:
        self._pending += 1
        try:
            if response := await self._network.fetch(request):
                await self._set_cookies(request.url, response)
            await self._reply(event, response)
        finally:
            self._pending, self._active_at = self._pending - 1, time.monotonic()

    async def _reply(self, event: dict[str, Any], response: BrowserResponse | None, failure: str = "Failed") -> None:
        which = {"requestId": event["requestId"]}
        if response:
            with contextlib.suppress(PlaywrightError):  # Chromium may refuse a header
                await self._session.send("Fetch.fulfillRequest", which | _fulfilment(response))
                return
        with contextlib.suppress(PlaywrightError):  # the page may have withdrawn the request
            await self._session.send("Fetch.failRequest", which | {"errorReason": failure})

    async def _set_probe(self) -> None:
        """The real cookies stay in the jar. Where the browser sends this one, its rules would send them too."""
        probe: Any = {"name": _PROBE, "value": "1", "httpOnly": True, "sameSite": "Strict"}
        await self._context.add_cookies([probe | {"url": origin_of(self._url)}])
        if not is_ip(host := host_of(self._url)):
            with contextlib.suppress(PlaywrightError):  # Chromium has a list of public suffixes of its own
                await self._context.add_cookies([probe | {"domain": f".{registered_domain(host)}", "path": "/"}])

    async def _set_cookies(self, url: str, response: BrowserResponse) -> None:
        for name, value in response.cookies.items():
            with contextlib.suppress(PlaywrightError):  # Chromium is stricter than the jar
                await self._context.add_cookies([{"name": name, "value": value, "url": origin_of(url)}])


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
    return {
        "responseCode": response.status,
        "responsePhrase": responses.get(response.status, "Unknown"),
        "responseHeaders": headers,
        "body": b64encode(response.body).decode(),
    }
