"""Clicks a crawl's `click` in a page: in its shadow roots too, and in its frames, where consent dialogs often are."""

import asyncio
import contextlib

from playwright.async_api import Error as PlaywrightError
from playwright.async_api import Frame, Page

from hostwise._render import scripts

_TIME_FOR_A_FRAME = 5.0  # one that is still loading never answers


async def click(page: Page, selector: str) -> bool:
    """Return whether there was anything to click. Frames come first, because a dialog lies on top of its page."""
    for frame in [frame for frame in page.frames if frame.parent_frame and frame.url]:
        with contextlib.suppress(PlaywrightError, TimeoutError):
            async with asyncio.timeout(_TIME_FOR_A_FRAME):
                if await _is_shown(frame) and await _click_in(frame, selector):
                    return True
    return await _click_in(page.main_frame, selector)


async def _is_shown(frame: Frame) -> bool:
    return await (await frame.frame_element()).is_visible()


async def _click_in(frame: Frame, selector: str) -> bool:
    matches = frame.locator(f"css={selector}")
    if not (chosen := await matches.evaluate_all(scripts.CHOOSE_BUTTON)):
        return False
    button, is_covered = matches.nth(chosen[0]), chosen[1]
    with contextlib.suppress(PlaywrightError):  # it has gone meanwhile, or took its frame with it
        if is_covered:
            await button.dispatch_event("click", timeout=1000 * _TIME_FOR_A_FRAME)
        else:  # with the mouse, since some buttons act on its being pressed
            await button.click(force=True, no_wait_after=True, timeout=1000 * _TIME_FOR_A_FRAME)
    return True
