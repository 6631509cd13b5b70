"""The start tags of an HTML page that can hold links, found in time and memory linear in its size.

The standard's tree construction is quadratic: 200 KB of unclosed tags takes lexbor seconds, and 13 KB can grow into a
million nodes. Links need no tree. So a pattern that follows the standard's tokenizer picks out the tags, and lexbor
reads their attributes from short, flat batches.
"""

import re
import string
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
# A target that needs no decoding, and so no parser.
_plain_href = re.compile(repeated(' (?!href=)[a-z-]++="[^"]*+"') + r' href="([^"&\0\r]++)"').match
_RAW_TEXT_TAGS = "style|title|textarea|xmp|iframe|noembed"


def start_tags(html: str, names: frozenset[str], *, styled: bool) -> Iterator[tuple[str, Attributes, str]]:
    """Name, attributes and raw text of the tags with these names, and if `styled`, of those that set a style too.

    Of an <a>, only `href` may be given.
    Unlike a browser, this looks inside <noframes> and <template>, and takes `<script/>` as closed, as XHTML does.
    """
    batch: list[tuple[str, Attributes, str]] = []
    unread: list[tuple[Attributes, str]] = []
    size = 0
    for found in _scanner(names, styled).finditer(html):
        name, _, _, source, closed, text = found.groups()
        if not closed:
            break
        if name == "a" and not styled and (href := _plain_href(source)):
            batch.append((name, {"href": href[1]}, ""))
        elif (name := name.lower()) in names or styled:
            if len(source) > 2 * MAX_ATTRIBUTES_PER_TAG and (leading := _LEADING_ATTRIBUTES.match(source)):
                source = leading[0]
            attributes: Attributes = {}
            batch.append((name, attributes, text or ""))
            unread.append((attributes, source))
        if (size := size + len(source) + 16) > _BATCH_CHARACTERS:
            _fill_in(unread)
            yield from batch
            batch, unread, size = [], [], 0
    _fill_in(unread)
    yield from batch


def _fill_in(unread: list[tuple[Attributes, str]]) -> None:
    if unread:
        nodes = LexborHTMLParser("".join([f"<wbr{source}>" for _, source in unread])).tags("wbr")
        for (attributes, _), node in zip(unread, nodes, strict=False):
            attributes.update(node.attributes)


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
    # Most tags are lower-case with double-quoted values, and a pattern for just those is quicker.
    initials = {tag[0] for tag in (*names, "script", *_RAW_TEXT_TAGS.split("|"))}
    others = "".join(sorted(set(string.ascii_lowercase) - initials))
    plain_name = rf"(?:[{others}]|(?!(?:{wanted}|script|{_RAW_TEXT_TAGS}){_NAME_END})[a-z])[a-z0-9]*+"
    plain_attributes = repeated(rf' {"(?!style|background)" * styled}[a-z-]++="[^"]*+"')
    skipped = repeated(
        rf"(?-i:<(?:/[a-z][a-z0-9]*+>|{plain_name}(?:>|{plain_attributes}>))[^<]*+)",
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
