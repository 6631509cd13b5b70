"""The text that a person sees in HTML: as lines, as Markdown, and the article alone.

The converters are slow to import, so that waits until they are needed.
"""

import re
from importlib import import_module
from typing import Any

from selectolax.lexbor import LexborHTMLParser, LexborNode

from hostwise._errors import UsageError
from hostwise._web.display import BLOCKS, DISPLAY, display_of, parse_as_browser, reduce_to_shown, surround
from hostwise._web.shadow_roots import SHADOW_ROOTS

_PREFORMATTED = frozenset({"pre", "listing", "plaintext", "textarea", "xmp"})
_CODE = _PREFORMATTED | {"code", "kbd", "samp", "tt"}
_CELLS = frozenset({"td", "th"})
# trafilatura may join the words around the first of these, and break words at the second.
_JOINED_BLOCKS = ":is(address, center, div, figcaption, legend, summary)"
_WITHIN_WORDS = ":is(b, big, em, font, i, mark, small, strong, u, wbr, span:not([class], [id]))"
_STRUCK = ":is(del, s, strike)"
_INVISIBLE = re.compile("[\xad\u200b\u2060\ufeff]")  # they only steer where lines break
# The converters drop what lies deeper than a few hundred elements, as happens where tags are never closed.
_TOO_DEEP = " > ".join("*" * 200)
_SHORTEST_HIDDEN_PAGE = 200  # characters; more than a request to turn scripts on
# Only what would turn into markup or vanish is escaped, so that the result is still easy to read.
_MARKDOWN_SYNTAX = re.compile(r"<(?=[A-Za-z/!?])|\*(?=\S)|(?<![^\W_])_(?=\S{1,100}_(?![^\W_]))|`|(?<=\])\(|&(?=#?\w+;)")
_ESCAPE = "\ufdd0"  # a noncharacter. It stands for a backslash, which the converter would double


def visible_lines(node: LexborNode) -> list[str]:
    """The lines of text that a person sees in a node, whatever the layout of its source. The node is left as it is.

    A block or a table's row is a line, and white space within it is one space. Exponents read `10^6`, and what is
    struck out `~~20~~`. A node that is hidden, or lies in a hidden one, has no lines, and nor has a <script>.
    """
    if node.tag == "title":  # it is in the window's tab
        return _lines([node.text().replace("\n", " ")])
    above = _elements_above(node)
    if any(display_of(element) == "none" for element in above):
        return []
    holder = node.parser.create_node("pre" if any(element.tag in _PREFORMATTED for element in above) else "div")
    if node.css_first(SHADOW_ROOTS):  # a clone's templates are empty
        holder.inner_html = node.html or ""
    else:
        holder.insert_child(node.clone(), move=True)
    reduce_to_shown(holder)
    _mark_struck(holder)
    return _lines(_pieces(holder))


def to_markdown(html: str, url: str) -> str:
    """The document without its navigation. Links are made absolute."""
    library = text_library("html_to_markdown", "Markdown")
    options = library.ConversionOptions(
        base_url=url,
        extract_metadata=False,
        inline_data_media="alt_text_only",
        hidden_content="all",  # what is hidden has gone by then
        exclude_selectors=["[role=navigation]"],
        # Some frameworks wrap the whole page in a form.
        preprocessing=library.PreprocessingOptions(remove_forms=False),
    )
    root = _shown(html)
    for node in [node for node in root.traverse(include_text=True) if _MARKDOWN_SYNTAX.search(node.text_content or "")]:
        if not any(element.tag in _CODE for element in _elements_above(node)):
            node.replace_with(escape_markdown(node.text_content or "", _ESCAPE))
    markdown = str(library.convert(root.html, options).content or "")
    return _INVISIBLE.sub("", markdown).replace(_ESCAPE, "\\")


def escape_markdown(text: str, escape: str = "\\") -> str:
    return _MARKDOWN_SYNTAX.sub(lambda syntax: escape + syntax[0], text)


def main_text(html: str, url: str) -> str:
    """The article, without menus, footers and comments. A page in which none is found gives all its text."""
    library, root = text_library("trafilatura", "main_text"), _shown(html)
    _mark_struck(root)
    for block in root.css(_JOINED_BLOCKS):
        if (before := block.prev) and before.tag not in BLOCKS and before.text()[-1:].strip():
            block.insert_before(" ")
        if (after := block.next) and after.tag not in BLOCKS and after.text()[:1].strip():
            block.insert_after(" ")
    for element in root.css(_WITHIN_WORDS):
        element.unwrap(delete_empty=True)
    for formula in root.css("math"):
        formula.replace_with(" ".join(formula.text().split()))
    article = library.extract(root.html, url=url, include_comments=False)
    return str(article or "\n".join(_lines(_pieces(root))))


def text_library(name: str, feature: str) -> Any:
    try:
        return import_module(name)
    except ImportError as error:
        raise UsageError(f"{feature} needs the extra `text`: pip install 'hostwise[text]'") from error


def _shown(html: str) -> LexborNode:
    """The document's root, made ready for a converter, which knows nothing of style."""
    root = parse_as_browser(html).root
    assert root
    reduce_to_shown(root)
    if not root.text().strip():
        root = _revealed(html) or root
    for element in root.css(f':is([{DISPLAY}="block"], [style*="display" i])'):
        if element.tag not in BLOCKS and display_of(element) == "block":
            _set_apart(element)
    for element in root.css(_TOO_DEEP):
        if element.tag in BLOCKS or element.tag in _CELLS:
            element.insert_before(root.parser.create_node("br"))
            element.insert_after(" ")
        element.unwrap()
    return root


def _set_apart(element: LexborNode) -> None:
    """Only its style makes it a block."""
    if not any(above.tag in _PREFORMATTED for above in _elements_above(element)):
        element.insert_before(" ")
        element.insert_after(" ")
    elif not element.text().endswith("\n") and not (element.next and element.next.text().startswith("\n")):
        element.insert_after("\n")


def _revealed(html: str) -> LexborNode | None:
    """Some pages hide all their text until a script has run, or have it only in <noscript>."""
    root = LexborHTMLParser(html).root
    assert root
    for element in root.css("body :is(noscript, [hidden], [style])"):
        if element.tag == "noscript":
            element.unwrap()
        else:
            element.attrs[DISPLAY] = "block" if element.tag in BLOCKS else "inline"
    reduce_to_shown(root)
    return root if len("".join(root.text().split())) >= _SHORTEST_HIDDEN_PAGE else None


def _mark_struck(root: LexborNode) -> None:
    for element in root.css(_STRUCK):
        if element.text().strip():
            surround(element, "~~", "~~")


def _elements_above(node: LexborNode) -> list[LexborNode]:
    above = []
    while (parent := node.parent) is not None and parent.is_element_node:
        above.append(node := parent)
    return above


def _pieces(root: LexborNode) -> list[str]:
    """Its text, with a line feed wherever a browser starts a line. No recursion: a page can nest without end."""
    pieces: list[str] = []
    waiting: list[tuple[LexborNode | str, bool]] = [(root, False)]
    while waiting:
        node, keeps_lines = waiting.pop()
        if isinstance(node, str):
            pieces.append(node)
        elif node.is_text_node:
            text = node.text_content or ""
            pieces.append(text if keeps_lines else text.replace("\n", " "))
        elif node.is_element_node:
            tag = node.tag
            edge = " " if tag in _CELLS or tag == "text" else "\n" if tag == "br" or display_of(node) == "block" else ""
            keeps_lines = keeps_lines or tag in _PREFORMATTED
            pieces.append(edge)
            waiting.append((edge, False))
            waiting += [(child, keeps_lines) for child in node.iter(include_text=True)][::-1]
    return pieces


def _lines(pieces: list[str]) -> list[str]:
    return [" ".join(words) for line in _INVISIBLE.sub("", "".join(pieces)).split("\n") if (words := line.split())]
