"""Checks a crawl's `click` when it is given, so that a slip of the pen does not fail every page."""

import re

from selectolax.lexbor import LexborHTMLParser, SelectolaxError

from hostwise._errors import UsageError

_BY_TEXT = re.compile(r""":(?:has-text|text|text-is)\((?:"[^"]*"|'[^']*')\)""")  # Playwright's additions to CSS


def check_click(selector: str) -> None:
    try:
        LexborHTMLParser("").css(_BY_TEXT.sub(":empty", selector))
    except (SelectolaxError, UnicodeError):
        example = 'button.more, button:has-text("Accept")'
        raise UsageError(f"click {selector!r:.80} is not a CSS selector, such as {example}") from None
