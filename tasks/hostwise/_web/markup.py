"""The start tags of an HTML page that can hold links, found in time and memory linear in its size.

The standard's tree construction is quadratic: 200 KB of unclosed tags takes lexbor seconds, and 13 KB can grow into a
million nodes. Links need no tree. So a pattern that follows the standard's tokenizer picks out the tags, and lexbor
reads their attributes from short, flat batches.
"""

import re
from collections.abc import Iterator
from functools import cache

from selectolax.lexbor import LexborHTMLParser

from hostwise._web.limits import MAX_ATTRIBUTES_PER_TAG
from hostwise._web.patterns import repeated

Attributes = dict[str, str | None]

_BATCH_CHARACTERS = 8192
_SPACE = r"\t\n\f\r\x20"
_NAME_END = rf"(?![^{_SPACE}/>])"
_VALUE = rf"""=[{_SPACE}]*+(?:"[^"]*+"?+|'[^']*+'?+|[^{_SPACE}>]*+)"""
_LEADING_ATTRIBUTES = re.compile(
    rf"(?:[{_SPACE}/]*+[^{_SPACE}/][^{_SPACE}/=]*+(?:[{_SPACE}]*+{_VALUE})?){{0,{MAX_ATTRIBUTES_PER_TAG}}}"
)
_RAW_TEXT_TAGS = "style|title|textarea|xmp|iframe|noembed"


def start_tags(html: str, names: frozenset[str], *, styled: bool) -> Iterator[tuple[str, Attributes, str]]:
    """Name, attributes and raw text of the tags with these names, and if `styled`, of those that set a style too.

    Unlike a browser, this looks inside <noframes> and <template>, and takes `<script/>` as closed, as XHTML does.
    """
    batch: list[tuple[str, str, str]] = []
    size = 0
    for found in _scanner(names, styled).finditer(html):
        name, _, _, attributes, closed, text = found.groups()
        if not closed:
            break
        name = name.lower()
        if styled or name in names:
            if len(attributes) > 2 * MAX_ATTRIBUTES_PER_TAG and (leading := _LEADING_ATTRIBUTES.match(attributes)):
                attributes = leading[0]
            batch.append((name, attributes, text or ""))
            size += len(attributes) + 16
            if size > _BATCH_CHARACTERS:
                yield from _with_attributes(batch)
                batch, size = [], 0
    yield from _with_attributes(batch)


def _with_attributes(batch: list[tuple[str, str, str]]) -> list[tuple[str, Attributes, str]]:
    if not batch:
        return []
    nodes = LexborHTMLParser("".join([f"<wbr{attributes}>" for _, attributes, _ in batch])).tags("wbr")
    return [(name, node.attributes, text) for (name, _, text), node in zip(batch, nodes, strict=False)]


def _attributes(stop_at: str = "") -> str:
    """Everything between a tag's name and its `>`. With `stop_at`, only up to an attribute of that name."""
    guard = f"(?!{stop_at})" if stop_at else ""
    return repeated(rf"[{_SPACE}/]*+{guard}[^{_SPACE}/>][^{_SPACE}/>=]*+(?:[{_SPACE}]*+{_VALUE}|)") + rf"[{_SPACE}/]*+"


def _script_text() -> str:
    """Inside `<!-- -->`, a script may hold a whole <script> element."""
    plain = ("[^<-]++", "-(?!->)", rf"<(?!/script{_NAME_END})")
    nested = rf"<script{_NAME_END}{repeated(*plain)}(?:</script|)"
    return repeated("[^<]++", rf"<!(?=--){repeated(nested, *plain)}", plain[2])


@cache
def _scanner(names: frozenset[str], styled: bool) -> re.Pattern[str]:
    """Skips to the next tag of interest. It cannot fail, because each failure would scan the same text again."""
    wanted = "|".join(sorted(names))
    name = rf"[a-z][^{_SPACE}/>]*+"
    skipped = repeated(
        rf"</{name}(?:>|{_attributes()}>?+)[^<]*+",
        rf"<(?!(?:{wanted}|script|{_RAW_TEXT_TAGS}){_NAME_END}){name}"
        rf"(?:>|{_attributes('style|background' if styled else '')}>)[^<]*+",
        r"<!--(?:-?>|.*?(?:--!?>|\Z))",
        r"<(?:[!?]|/(?![a-z]))[^>]*+",
        r"<(?![a-z])",
        r"[^<]++",
    )
    raw_text = repeated("[^<]++", rf"<(?!/(?P=raw){_NAME_END})")
    return re.compile(
        rf"{skipped}(?:<(?P<name>(?P<script>script){_NAME_END}|(?P<raw>{_RAW_TEXT_TAGS}){_NAME_END}|{name})"
        rf"(?P<attributes>{_attributes()})(?P<closed>>)?"
        rf"""(?:(?<=["'{_SPACE}]/>)|(?<=<title/>)|(?<=<style/>)|(?<=<script/>)"""
        rf"|(?(script){_script_text()}|(?(raw)(?P<text>{raw_text}))))|\Z)",
        re.ASCII | re.IGNORECASE | re.DOTALL,
    )
