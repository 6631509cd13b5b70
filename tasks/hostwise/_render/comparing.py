"""What `--render auto` looks at: a page's kind, and what rendering added to it. Pure."""

import re
from hashlib import blake2b
from typing import NamedTuple

from selectolax.lexbor import LexborHTMLParser, LexborNode

from hostwise._web.display import parse_as_browser
from hostwise._web.shadow_roots import flatten

_SCRIPT_TYPES = re.compile(r"|module|.*(java|ecma|j)script.*|text/babel", re.IGNORECASE)
_ACTS_ON_LOAD = "[onload], [onerror]"
_MOUNT_POINTS = ":is(div, main, section, article, nav, ul, ol, tbody, table, p, span)[id]:empty"
_WORD = re.compile(r"\w+")
_NUMBERED = re.compile(r"\w*\d\w*")
_CALL = re.compile(r"\.([A-Za-z]{3,30})\s?[(=]")
_LITTLE_TEXT = 20  # words


class Gain(NamedTuple):
    links: int
    words: int
    is_certain: bool
    addition: str  # a digest of the words that were added, if any were

    def __str__(self) -> str:
        return f"{self.links} link{'s' * (self.links != 1)} and {self.words} word{'s' * (self.words != 1)}"


def kind_of(html: str) -> str | None:
    """A name that pages made from one template share, or None for a page that runs no script.

    One host often has both articles and an app. They differ in their scripts, or in the empty elements that those fill.
    """
    document = _parsed(html)
    scripts = [node for node in document.css("script") if _SCRIPT_TYPES.fullmatch(node.attributes.get("type") or "")]
    if not scripts and not document.css_first(_ACTS_ON_LOAD):
        return None
    traits = {trait for script in scripts for trait in _traits_of(script)}
    traits.update(f"#{_NUMBERED.sub('', node.id or '')}" for node in document.css(_MOUNT_POINTS))
    return _digest({*traits, str(len(_words(document)) < _LITTLE_TEXT)})


def kind_of_click(selector: str | None) -> str:
    return _digest({selector}) if selector else ""


def gain(plain: str, rendered: str, new_links: int) -> Gain:
    """A link is certain to matter, and so is most of a page's text. A few words may be only a banner."""
    shown = _words(_parsed(rendered))
    added = shown - _words(_parsed(plain))
    return Gain(new_links, len(added), bool(new_links) or 2 * len(added) > len(shown), _digest(added) if added else "")


def _parsed(html: str) -> LexborHTMLParser:
    document = parse_as_browser(html)
    if document.root:
        flatten(document.root)
    return document


def _traits_of(script: LexborNode) -> list[str]:
    """Without what varies from page to page: versions, ids, and the data in an inline script."""
    if source := script.attributes.get("src"):
        return [_NUMBERED.sub("", source.partition("?")[0].rpartition("/")[2])]
    return _CALL.findall(script.text())


def _words(document: LexborHTMLParser) -> set[str]:
    document.strip_tags(["script", "style", "noembed", "noframes"])
    return set(_WORD.findall(document.root.text(separator=" ") if document.root else ""))


def _digest(parts: set[str]) -> str:
    return blake2b("\n".join(sorted(parts)).encode(errors="replace"), digest_size=6).hexdigest()
