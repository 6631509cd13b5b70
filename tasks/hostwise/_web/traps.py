"""Links whose shape shows that a site makes them up without end."""

import re
from collections import Counter

from hostwise._web.limits import MAX_LINK_LENGTH, MAX_PATH_DEPTH

_SAME_SEGMENT_IN_A_ROW = 4
_SAME_SEGMENT_ANYWHERE = 5
_SAME_RUN_IN_A_ROW = 3
_SAME_PARAMETER_AND_VALUE = 3
_SAME_PARAMETER = 50
# A page that escapes its own URL and links to it adds a layer on each visit.
_ESCAPED_OVER_AND_OVER = re.compile(r"%(?:25){5}|amp(?:(?:;|%3[Bb])amp){3}")


def trap_reason(url: str) -> str | None:
    """Why a discovered link, in normal form, should not be followed. None for an ordinary one."""
    if len(url) > MAX_LINK_LENGTH:
        return f"the link is longer than {MAX_LINK_LENGTH} characters"
    address, _, query = url.partition("?")
    if address.count("/") >= 2 + _SAME_SEGMENT_IN_A_ROW and (reason := _path_trap(address.split("/")[3:])):
        return reason
    if query.count("&") >= _SAME_PARAMETER_AND_VALUE - 1 and _repeats_a_parameter(query.split("&")):
        return "a query parameter repeats"
    if ("%2525" in url or "amp" in query) and _ESCAPED_OVER_AND_OVER.search(url):
        return "the link is escaped over and over"
    return None


def _path_trap(segments: list[str]) -> str | None:
    if len(segments) > MAX_PATH_DEPTH:
        return f"the path is more than {MAX_PATH_DEPTH} segments deep"
    if len(segments) - len(set(segments)) < _SAME_SEGMENT_IN_A_ROW - 1:
        return None
    # Numbers repeat in dates, map tiles and sharded file stores. The depth limit ends a trap made of them.
    words = [segment for segment in segments if segment and not segment.isdigit()]
    if max(Counter(words).values(), default=0) >= _SAME_SEGMENT_ANYWHERE or _repeats_a_run(segments):
        return "path segments repeat"
    return None


def _repeats_a_run(segments: list[str]) -> bool:
    for size in range(1, len(segments) // _SAME_RUN_IN_A_ROW + 1):
        times = _SAME_SEGMENT_IN_A_ROW if size == 1 else _SAME_RUN_IN_A_ROW
        for start in range(len(segments) - size * times + 1):
            run = segments[start : start + size]
            if segments[start : start + size * times] == run * times and not "".join(run).isdigit():
                return True
    return False


def _repeats_a_parameter(params: list[str]) -> bool:
    if len(params) < _SAME_PARAMETER and len(set(params)) == len(params):
        return False
    # A name such as `size[]` is a list, and repeats by design.
    scalars = [param for param in params if param and not param.partition("=")[0].upper().endswith(("[]", "%5B%5D"))]
    names = Counter(param.partition("=")[0] for param in scalars)
    return (
        max(Counter(scalars).values(), default=0) >= _SAME_PARAMETER_AND_VALUE
        or max(names.values(), default=0) >= _SAME_PARAMETER
    )
