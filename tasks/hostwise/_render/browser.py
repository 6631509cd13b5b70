"""One process's Chromium: started when first needed, given no route out, and replaced now and then."""

import asyncio
import contextlib
from collections.abc import Iterator
from typing import Any

import psutil
from playwright.async_api import Error as PlaywrightError
from playwright.async_api import Page, async_playwright

from hostwise._handlers.runner import Postponed, StageTrouble
from hostwise._render.messages import RenderFailed, Snapshot
from hostwise._render.sandbox import Confinement, find_confinement
from hostwise._render.scripts import OPEN_SHADOW_ROOTS
from hostwise._render.tab import Tab
from hostwise._settings.render import Render
from hostwise._settings.sources import worker_settings

# Requests are intercepted before they reach the network. This is for what is not: WebSockets, WebRTC, preconnects and
# Chromium's own. All of it must use a proxy, and no name or address resolves, not even the proxy's.
_NO_ROUTE_OUT = (
    "--host-resolver-rules=MAP * ~NOTFOUND",
    "--proxy-server=http://no-route.invalid",
    "--proxy-bypass-list=<-loopback>",
    "--webrtc-ip-handling-policy=disable_non_proxied_udp",
    "--force-webrtc-ip-handling-policy=disable_non_proxied_udp",  # the headless shell's name for it
    "--disable-quic",
)
_NOTHING_OF_ITS_OWN = (
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-first-run",
    "--no-pings",
    "--disable-gpu",
    "--block-new-web-contents",
)
_CLEAR_TAB = """if (window === top && origin != "null") { sessionStorage.clear(); name = "" }"""
_WEIGH_EVERY = 0.2
_TIME_TO_ANSWER = 10.0


@contextlib.contextmanager
def launch_options(confinement: Confinement) -> Iterator[dict[str, Any]]:
    with confinement.launch_options() as options:
        yield options | {
            "args": [*_NO_ROUTE_OUT, *_NOTHING_OF_ITS_OWN],
            "ignore_default_args": ["--disable-popup-blocking"],
            # The worker decides when a page is given up. Should it die, the browser ends with its pipe.
            "handle_sigint": False,
            "handle_sigterm": False,
        }


class Browser:
    """It renders one page at a time, so every request that it makes is that page's. It opens nothing before a fork."""

    def __init__(self, settings: Render) -> None:
        self._settings, self._loop = settings, asyncio.Runner()
        self._chromium: _Chromium | None = None

    def render(self, tab: Tab) -> Snapshot:
        return self._loop.run(self._render(tab))

    def close(self) -> None:
        if self._chromium:
            self._loop.run(self._discard())
        self._loop.close()

    async def _render(self, tab: Tab) -> Snapshot:
        if self._chromium and not await self._chromium.is_fit():
            await self._discard()
        chromium = self._chromium or await self._start()
        try:
            snapshot = await chromium.render(tab)
        except Postponed:
            await chromium.clear(tab.origins)
            raise
        except Exception as error:
            await self._discard()
            if isinstance(error, PlaywrightError):
                raise RenderFailed(f"the browser failed: {_cause(error)}") from None
            raise
        await chromium.clear(tab.origins)
        return snapshot

    async def _start(self) -> "_Chromium":
        self._chromium = chromium = _Chromium(self._settings)
        try:
            await chromium.start()
        except Exception as error:
            await self._discard()
            raise StageTrouble(f"the browser cannot start: {_cause(error)}") from None
        return chromium

    async def _discard(self) -> None:
        chromium, self._chromium = self._chromium, None
        if chromium:
            await chromium.stop()


class _Chromium:
    _page: Page

    def __init__(self, settings: Render) -> None:
        self._settings, self._stopping = settings, contextlib.AsyncExitStack()
        self._tab: Tab | None = None
        self._user_agent = ""
        self._pages = self._idle_memory = 0

    async def start(self) -> None:
        confinement = find_confinement(self._settings, worker_settings().out)
        options = self._stopping.enter_context(launch_options(confinement))
        playwright = await self._stopping.enter_async_context(async_playwright())
        self._browser = await playwright.chromium.launch(**options)
        # Playwright's `route` misses the later hops of a redirect. The browser's own session sees every request.
        self._session = await self._browser.new_browser_cdp_session()
        self._stopping.callback(_kill, (await self._processes())[0])
        self._session.on("Fetch.requestPaused", self._on_request)
        await self._session.send("Fetch.enable", {"patterns": [{"urlPattern": "http*"}]})

    async def stop(self) -> None:
        await self._stopping.aclose()

    async def is_fit(self) -> bool:
        """It may have died while it was idle, or grown."""
        with contextlib.suppress(PlaywrightError, TimeoutError):
            async with asyncio.timeout(_TIME_TO_ANSWER):
                self._idle_memory = await self._memory()
            return self._pages < self._settings.recycle_after and self._idle_memory < self._settings.max_memory
        return False

    async def render(self, tab: Tab) -> Snapshot:
        self._pages += 1
        if tab.user_agent != self._user_agent:
            await self._open_context(tab.user_agent)
        self._tab = tab
        try:
            return await tab.load(self._page, self._session, alongside=self._bound_memory())
        finally:
            self._tab = None

    async def clear(self, origins: set[str]) -> None:
        """No page finds what another has stored, so none depends on which came before it."""
        try:
            async with asyncio.timeout(_TIME_TO_ANSWER):
                await self._page.goto("about:blank", wait_until="commit")
                await self._page.context.clear_cookies()
                for origin in origins:
                    await self._storage.send("Storage.clearDataForOrigin", {"origin": origin, "storageTypes": "all"})
        except (PlaywrightError, TimeoutError):
            self._pages = self._settings.recycle_after

    async def _open_context(self, user_agent: str) -> None:
        """Pages take turns in one tab. A context for each would triple the cost of a render."""
        if self._user_agent:
            await self._page.context.close()
        context = await self._browser.new_context(
            user_agent=user_agent, service_workers="block", accept_downloads=False
        )
        await context.add_init_script(_CLEAR_TAB)
        await context.add_init_script(OPEN_SHADOW_ROOTS)
        self._page = await context.new_page()
        self._storage = await context.new_cdp_session(self._page)
        self._user_agent, self._idle_memory = user_agent, await self._memory()

    async def _on_request(self, event: dict[str, Any]) -> None:
        if self._tab:
            return self._tab.take(event)
        with contextlib.suppress(PlaywrightError):
            await self._session.send("Fetch.failRequest", {"requestId": event["requestId"], "errorReason": "Aborted"})
        return None

    async def _bound_memory(self) -> None:
        """V8's own limit would miss buffers, images and the DOM."""
        while await self._memory() - self._idle_memory <= self._settings.max_memory:
            await asyncio.sleep(_WEIGH_EVERY)
        _kill((await self._processes())[0])
        raise RenderFailed(f"the page took more than {self._settings.max_memory >> 20} MiB (render.max_memory)")

    async def _memory(self) -> int:
        total = 0
        for process in await self._processes():
            with contextlib.suppress(psutil.Error):
                memory = process.memory_info()
                total += memory.rss - getattr(memory, "shared", 0)
        return total

    async def _processes(self) -> list[psutil.Process]:
        """The browser's own comes first."""
        listed, found = (await self._session.send("SystemInfo.getProcessInfo"))["processInfo"], []
        for process in sorted(listed, key=lambda process: process["type"] != "browser"):
            with contextlib.suppress(psutil.Error):
                found.append(psutil.Process(process["id"]))
        return found


def _kill(browser: psutil.Process) -> None:
    """It has nothing to save, and a page may have left it unable to close."""
    with contextlib.suppress(psutil.Error):
        for process in (*browser.children(recursive=True), browser):
            with contextlib.suppress(psutil.Error):
                process.kill()


def _cause(error: Exception) -> str:
    if "sandboxing failed" in str(error):
        return "it has no sandbox here: allow user namespaces, or install chromium-sandbox"
    return str(error).partition("\n")[0][:300]  # Playwright adds its whole log
