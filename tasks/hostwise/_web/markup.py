"""The start tags of an HTML page that can hold links, found in time and memory linear in its size.

The standard's tree construction is quadratic: 200 KB of unclosed tags takes lexbor seconds, and 13 KB can grow into a
million nodes. frostwork builds no tree, but searches the open elements at each stray end tag, which is quadratic too.
Links need neither. So a pattern that follows the standard's tokenizer picks out the tags, and lexbor reads their
attributes from short, flat batches.
"""

import re
import string
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from itertools import chain, islice
from typing import Any

from selectolax.lexbor import LexborHTMLParser

from hostwise._web.limits import MAX_ATTRIBUTES_PER_TAG
from hostwise._web.patterns import repeated

Attributes = dict[str, str | None]
Tag = tuple[str, Attributes, bytes]  # the name, the attributes and any raw text
# Wraps each long loop, so that a caller can let other work run in between.
LoopWrapper = Callable[[Iterable[Any]], Iterable[Any]]

_BATCH_CHARACTERS = 8192
_MATCHES_AT_ONCE = 64
_SPACE = r"\t\n\f\r\x20"
_NAME_END = rf"(?![^{_SPACE}/>])"
_VALUE = rf"""=[{_SPACE}]*+(?:"[^"]*+"?+|'[^']*+'?+|[^{_SPACE}>]*+)"""
_LEADING_ATTRIBUTES = re.compile(
    rf"(?:[{_SPACE}/]*+[^{_SPACE}/][^{_SPACE}/=]*+(?:[{_SPACE}]*+{_VALUE})?){{0,{MAX_ATTRIBUTES_PER_TAG}}}"
)
# A value that needs no decoding, and so no parser.
_PLAIN_VALUE = r'[^"&\0\r]*+'
_PLAIN_ATTRIBUTE = re.compile(f'([a-z-]++)="({_PLAIN_VALUE})"')
_is_plain = re.compile(repeated(f'[{_SPACE}]++[a-z-]++="{_PLAIN_VALUE}"') + f"[{_SPACE}]*+/?").fullmatch
_PLAIN_HREF = r'[^"&#\0\r]*+' + repeated(r'&amp;[^"&#\0\r]*+') + '(?:#|(?="))'  # up to the start of its fragment
# How an attribute starts that may load something, whatever its tag.
_STYLING = (
    r"""style|background|data-bg|data-background|(?:fill|stroke|mask|filter|clip-path|marker)[a-z-]{0,6}=["']?url"""
)
_RAW_TEXT_TAGS = "style|title|textarea|xmp|iframe|noembed|noscript"


def start_tags(html: bytes, names: frozenset[str], *, styled: bool, wrap: LoopWrapper = iter) -> Iterator[Tag | str]:
    """The tags with these names in a page in UTF-8, and if `styled`, those that set a style too.

    A plain <a> is given as its `href`, cut after any `#`, and only once, since a page repeats most of its links.
    Unlike a browser, this looks inside <noframes> and <template>, and takes `<script/>` as closed, as XHTML does.
    """
    batch: list[Tag | str] = []
    unread: list[tuple[Attributes, str]] = []
    given, size = {b""}, 0
    matches = _scanner(names, styled).finditer(html)
    for found in chain.from_iterable(wrap(iter(lambda: list(islice(matches, _MATCHES_AT_ONCE)), []))):
        if (href := found[1]) in given:
            continue
        if href:
            given.add(href)
            batch.append(href.decode(errors="replace").replace("&amp;", "&"))
        elif not found["closed"]:
            break
        elif (name := found["name"].lower().decode("latin-1")) in names or styled:
            source = found["attributes"].decode(errors="replace")
            if len(source) > 2 * MAX_ATTRIBUTES_PER_TAG and (leading := _LEADING_ATTRIBUTES.match(source)):
                source = leading[0]
            # Of two attributes with one name, the first counts.
            attributes: Attributes = dict(_PLAIN_ATTRIBUTE.findall(source)[::-1]) if _is_plain(source) else {}
            batch.append((name, attributes, found["text"] or found["code"] or b""))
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
def _scanner(names: frozenset[str], styled: bool) -> re.Pattern[bytes]:
    """Skips to the next tag of interest. It cannot fail, because each failure would scan the same text again."""
    wanted = "|".join(sorted(names))
    name = rf"[a-z][^{_SPACE}/>]*+"
    # Most tags are lower-case with double-quoted values, and patterns for just those are quicker.
    initials = {tag[0] for tag in (*names, "script", *_RAW_TEXT_TAGS.split("|"))}
    others = "".join(sorted(set(string.ascii_lowercase) - initials))
    plain_name = rf"(?:[{others}]|span|div|(?!(?:{wanted}|script|{_RAW_TEXT_TAGS}){_NAME_END})[a-z])[a-z0-9]*+"
    plain_attribute = (f"(?!{_STYLING}|srcset|imagesrcset)" if styled else "") + '[a-z-]++="[^"]*+"'
    plain_attributes = repeated(f"[{_SPACE}]++{plain_attribute}")
    # A `>` is inside a value only if the last quote before it has opened one.
    plain_rest = f"{plain_attributes}>" if styled else rf"""[^>']*+(?<=[^={_SPACE}]")>"""
    plain_link = (
        rf'(?-i:<a(?: class="[^"]*+"(?= href=)|{repeated(f" (?!href=){plain_attribute}")})'
        rf' href="({_PLAIN_HREF})[^"]*+"(?:>|{plain_attributes}[{_SPACE}]*+>))[^<]*+'
    )
    unusual = "|".join(
        [
            rf"</{name}(?:>|{_attributes()}>?+)[^<]*+",
            rf"<(?!(?:{wanted}|script|{_RAW_TEXT_TAGS}){_NAME_END}){name}"
            rf"(?:>|{_attributes(_STYLING if styled else '')}>)[^<]*+",
            r"<!--(?:-?>|.*?(?:--!?>|\Z))",
            r"<(?:[!?]|/(?![a-z]))[^>]*+",
            r"<(?![a-z])",
            r"[^<]++",
        ]
    )
    skipped = repeated(
        r"(?-i:</[a-z0-9]*+>)[^<]*+",
        rf'(?-i:<{plain_name}(?:>| class="[^"]*+">|{plain_rest}))[^<]*+',
        rf"(?!<a )(?:{unusual})",
    )
    raw_text = repeated("[^<]++", rf"<(?!/(?P=raw){_NAME_END})")
    pattern = (
        rf"{skipped}(?:{plain_link}"
        rf"|<(?P<name>(?P<script>script){_NAME_END}|(?P<raw>{_RAW_TEXT_TAGS}){_NAME_END}|{name})"
        rf"(?P<attributes>{_attributes()})(?P<closed>>)?"
        rf"""(?:(?<=["'{_SPACE}]/>)|(?<=<title/>)|(?<=<style/>)|(?<=<script/>)"""
        rf"|(?(script)(?P<code>{_script_text()})|(?(raw)(?P<text>{raw_text}))))|\Z)"
    )
    return re.compile(pattern.encode(), re.IGNORECASE | re.DOTALL)
