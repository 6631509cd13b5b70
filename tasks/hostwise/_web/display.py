"""Edits a parsed document until its text is what a browser shows: hidden parts go, and text that CSS adds comes in."""

import re

from selectolax.lexbor import LexborHTMLParser, LexborNode

from hostwise._web.shadow_roots import flatten

# The render stage writes these where a style sheet has changed what is shown.
DISPLAY, BEFORE, AFTER = "data-hostwise-display", "data-hostwise-before", "data-hostwise-after"
FRAME = "data-hostwise-frame"  # and this for the document that a frame has loaded

# The HTML standard, "Rendering".
BLOCKS = frozenset(
    {"address", "article", "aside", "blockquote", "body", "caption", "center", "dd", "details", "dialog", "dir", "div"}
    | {"dl", "dt", "fieldset", "figcaption", "figure", "footer", "form", "h1", "h2", "h3", "h4", "h5", "h6", "header"}
    | {"hgroup", "hr", "html", "legend", "li", "listing", "main", "menu", "nav", "ol", "optgroup", "option", "p"}
    | {"plaintext", "pre", "search", "section", "summary", "table", "tr", "ul", "xmp"}
)
NEVER_SHOWN = frozenset(
    {"datalist", "noembed", "noframes", "noscript", "rp", "script", "style", "template", "title"}
    | {"annotation", "annotation-xml", "mphantom", "defs", "desc", "metadata", "symbol"}  # MathML and SVG
)
_MAY_BE_HIDDEN = (
    f":is({', '.join(sorted(NEVER_SHOWN))}, dialog, [hidden], [popover], [style], [{DISPLAY}], .katex-html)"
)
_FALLBACKS = ":is(audio, canvas, iframe, meter, progress, video)"
_CONTROLS = ":is(button, input, select, textarea)"
_WITHOUT_TEXT = frozenset({"checkbox", "color", "file", "hidden", "image", "password", "radio", "range"})
_STYLE = re.compile(r"(?:^|;)\s*(display|visibility)\s*:\s*([a-z-]+)")
_NOSCRIPT = re.compile(r"(</?)noscript(?=[\s/>])", re.IGNORECASE)
_MOST_NESTED_FRAMES = 3

_NOTATION = ":is(sup, sub, q, rt, msup, msub, msubsup, mfrac, msqrt, mroot)"
_FORMULAS = {
    "msup": "{}^{}",
    "msub": "{}_{}",
    "msubsup": "{}_{}^{}",
    "mfrac": "{}/{}",
    "mroot": "{}^(1/{})",
}
_TERM = re.compile(r"[-+−]?(?:\d+(?:[.,]\d+)?|[^\W\d_]+)|.")
_NO_EXPONENT = re.compile(r"st|nd|rd|th|\[.*\]|[^\w+−-]*")  # an ordinal, a footnote, or a sign such as ®
_LOWERED = str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉")
_LONGEST_SCRIPT = 40  # characters. A longer <sup> or <sub> is small print


def parse_as_browser(html: str) -> LexborHTMLParser:
    """Where scripts run, <noscript> holds no elements. Our parser runs none, but reads <noframes> in that way."""
    return LexborHTMLParser(_NOSCRIPT.sub(r"\1noframes", html))


def display_of(element: LexborNode) -> str:
    """`none`, `block` or `inline`. What a person can open, such as <details> or a menu's options, counts as shown."""
    tag, attributes = element.tag, element.attributes
    if tag in NEVER_SHOWN or "katex-html" in (attributes.get("class") or ""):  # KaTeX writes each formula twice
        return "none"
    if stated := attributes.get(DISPLAY):
        return stated
    if tag in ("html", "body"):  # hidden only until a script has run
        return "block"
    style = dict(_STYLE.findall(rules.lower())) if (rules := attributes.get("style")) else {}
    if style.get("visibility") in ("hidden", "collapse") and not element.css_first('[style*="visible"]'):
        return "none"
    if display := style.get("display"):
        return "none" if display == "none" else "inline" if display.startswith(("inline", "contents")) else "block"
    is_closed = "popover" in attributes or (tag == "dialog" and "open" not in attributes)
    # React streams the parts of a page as hidden elements, which a script then moves into place.
    is_hidden = attributes.get("hidden", "until-found") != "until-found" and not (element.id or "").startswith("S:")
    return "none" if is_closed or is_hidden else "block" if tag in BLOCKS else "inline"


def reduce_to_shown(root: LexborNode, frames_above: int = 0) -> None:
    """Edit what is below `root`."""
    flatten(root)
    for element in _below(root, _MAY_BE_HIDDEN):
        if display_of(element) == "none":
            element.decompose(recursive=False)
    for element in _below(root, _FALLBACKS):
        for child in list(element.iter(include_text=True)):
            if child.tag != "source":
                child.decompose(recursive=False)
    for element in _below(root, f":is([{BEFORE}], [{AFTER}])"):
        surround(element, element.attributes.get(BEFORE) or "", element.attributes.get(AFTER) or "")
    for control in _below(root, _CONTROLS):
        _write_control(control)
    for element in reversed(_below(root, _NOTATION)):  # the innermost first
        _write_notation(element)
    for frame in _below(root, f":is(iframe[srcdoc], [{FRAME}])") if frames_above < _MOST_NESTED_FRAMES else ():
        html = frame.attributes.get(FRAME) or frame.attributes.get("srcdoc") or ""
        if body := parse_as_browser(html).css_first("body, frameset"):
            reduce_to_shown(body, frames_above + 1)
            holder = body.parser.create_node("div")
            for child in list(body.iter(include_text=True)):
                holder.insert_child(child, move=True)
            frame.replace_with(holder)
    for frameset in _below(root, "frameset"):  # a parser would drop the text that it now holds
        frameset.unwrap()


def surround(element: LexborNode, before: str, after: str) -> None:
    """Add text at both ends of its content."""
    if after:
        element.insert_child(after)
    if before and (first := element.first_child):
        first.insert_before(before)
    elif before:
        element.insert_child(before)


def _below(root: LexborNode, selector: str) -> list[LexborNode]:
    return [element for element in root.css(selector) if element.mem_id != root.mem_id]


def _write_control(control: LexborNode) -> None:
    if control.tag != "input":
        control.insert_before(" ")
        control.insert_after(" ")
    elif (kind := (control.attributes.get("type") or "").lower()) not in _WITHOUT_TEXT:
        control.replace_with(f" {control.attributes.get('value') or ''} ")
    elif kind == "hidden":
        control.decompose()


def _write_notation(element: LexborNode) -> None:
    """Without it, 10<sup>6</sup> would read as 106."""
    match element.tag:
        case "q":
            surround(element, "“", "”")
        case "rt":
            surround(element, "(", ")")
        case "msqrt":
            surround(element, "√(", ")")
        case "sup" | "sub":
            _write_script(element)
        case tag:
            formula, parts = _FORMULAS[tag or ""], ["".join(child.text().split()) for child in element.iter()]
            if len(parts) == formula.count("{}"):
                written = formula.format(*(part if _TERM.fullmatch(part) else f"({part})" for part in parts))
                element.replace_with(_as_mtext(element, written))
                return
    element.unwrap(delete_empty=True)


def _as_mtext(beside: LexborNode, text: str) -> LexborNode:
    """Still one element, because a formula counts its parts."""
    (element := beside.parser.create_node("mtext")).insert_child(text)
    return element


def _write_script(element: LexborNode) -> None:
    text = element.text().strip()
    if len(text) > _LONGEST_SCRIPT or _NO_EXPONENT.fullmatch(text):
        return
    if element.tag == "sub" and text.isdecimal() and not element.css_first("a"):
        element.inner_html = element.text().translate(_LOWERED)
        return
    mark, following = "^" if element.tag == "sup" else "_", element.next
    runs_on = following is not None and following.tag not in BLOCKS and following.text()[:1].isalnum()
    if _TERM.fullmatch(text) and not runs_on:
        surround(element, mark, "")
    else:
        surround(element, f"{mark}(", ")")
