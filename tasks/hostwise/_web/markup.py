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
Tag = tuple[str, Attributes, str]  # the name, the attributes and any raw text

_BATCH_CHARACTERS = 8192
_SPACE = r"\t\n\f\r\x20"
_NAME_END = rf"(?![^{_SPACE}/>])"
_VALUE = rf"""=[{_SPACE}]*+(?:"[^"]*+"?+|'[^']*+'?+|[^{_SPACE}>]*+)"""
_LEADING_ATTRIBUTES = re.compile(
    rf"(?:[{_SPACE}/]*+[^{_SPACE}/][^{_SPACE}/=]*+(?:[{_SPACE}]*+{_VALUE})?){{0,{MAX_ATTRIBUTES_PER_TAG}}}"
)
# A value that needs no decoding, and so no parser.
_PLAIN_VALUE = r'[^"&\0\r]++'
_PLAIN_ATTRIBUTE = re.compile(f' ([a-z-]++)="({_PLAIN_VALUE})"')
_is_plain = re.compile(repeated(f' [a-z-]++="{_PLAIN_VALUE}"') + " ?/?").fullmatch
_STYLING = "style|background|data-bg|data-background"  # how the names of such attributes start
_RAW_TEXT_TAGS = "style|title|textarea|xmp|iframe|noembed"


def start_tags(html: str, names: frozenset[str], *, styled: bool) -> Iterator[Tag | str]:
    """The tags with these names, and if `styled`, those that set a style too. A plain <a> is given as its `href`.

    Unlike a browser, this looks inside <noframes> and <template>, and takes `<script/>` as closed, as XHTML does.
    """
    batch: list[Tag | str] = []
    unread: list[tuple[Attributes, str]] = []
    size = 0
    for found in _scanner(names, styled).finditer(html):
        if href := found[1]:
            batch.append(href)
        elif not found["closed"]:
            break
        elif (name := found["name"].lower()) in names or styled:
            source = found["attributes"]
            if len(source) > 2 * MAX_ATTRIBUTES_PER_TAG and (leading := _LEADING_ATTRIBUTES.match(source)):
                source = leading[0]
            # Of two attributes with one name, the first counts.
            attributes: Attributes = dict(_PLAIN_ATTRIBUTE.findall(source)[::-1]) if _is_plain(source) else {}
            batch.append((name, attributes, found["text"] or ""))
            if not attributes:
                unread.append((attributes, source))
                size += len(source)
        if (size := size + 16) > _BATCH_CHARACTERS:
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
    not_loading = f"(?!{_STYLING}|srcset|imagesrcset)" if styled else ""
    plain_attribute = rf'{not_loading}[a-z-]++="[^"]*+"'
    plain_attributes = repeated(f" {plain_attribute}")
    plain_link = rf'(?-i:<a{repeated(f" (?!href=){plain_attribute}")} href="({_PLAIN_VALUE})"{plain_attributes}>)'
    skipped = repeated(
        rf"(?-i:<(?:/[a-z][a-z0-9]*+>|{plain_name}(?:>|{plain_attributes}>))[^<]*+)",
        rf"</{name}(?:>|{_attributes()}>?+)[^<]*+",
        rf"<(?!(?:{wanted}|script|{_RAW_TEXT_TAGS}){_NAME_END}){name}"
        rf"(?:>|{_attributes(_STYLING if styled else '')}>)[^<]*+",
        r"<!--(?:-?>|.*?(?:--!?>|\Z))",
        r"<(?:[!?]|/(?![a-z]))[^>]*+",
        r"<(?![a-z])",
        r"[^<]++",
    )
    raw_text = repeated("[^<]++", rf"<(?!/(?P=raw){_NAME_END})")
    return re.compile(
        rf"{skipped}(?:{plain_link}"
        rf"|<(?P<name>(?P<script>script){_NAME_END}|(?P<raw>{_RAW_TEXT_TAGS}){_NAME_END}|{name})"
        rf"(?P<attributes>{_attributes()})(?P<closed>>)?"
        rf"""(?:(?<=["'{_SPACE}]/>)|(?<=<title/>)|(?<=<style/>)|(?<=<script/>)"""
        rf"|(?(script){_script_text()}|(?(raw)(?P<text>{raw_text}))))|\Z)",
        re.ASCII | re.IGNORECASE | re.DOTALL,
    )
