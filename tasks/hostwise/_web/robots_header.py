"""X-Robots-Tag: which of its directives are meant for this crawler."""

import re
from collections.abc import Iterator

# A name may start with digits, as 360Spider does, but the hour in a date is no name.
_BOT_NAME = re.compile(r"\s*+(\d*+[a-z_][\w.-]*+)(?:/[\w.]*+)?\s*+:")
_DIRECTIVES_WITH_VALUES = ("max-", "unavailable_after")


def directives_for(header: str, token: str) -> Iterator[str]:
    """In lower case. Each header is on a line of its own, where `somebot:` says whom the rest of that line is for."""
    for line in header.lower().splitlines():
        is_for_us = True
        for directive in line.split(","):
            if (bot := _BOT_NAME.match(directive)) and not bot[1].startswith(_DIRECTIVES_WITH_VALUES):
                is_for_us = bot[1] in (token.lower(), "robots")
                directive = directive[bot.end() :]
            if is_for_us:
                yield directive
