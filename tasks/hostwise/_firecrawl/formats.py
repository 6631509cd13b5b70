"""A page in the formats that a client has asked for. Pure."""

import re
from base64 import b64encode
from collections.abc import Iterator
from typing import Any, NamedTuple

import html_to_markdown
from ada_url import join_url
from selectolax.lexbor import LexborHTMLParser, LexborNode

from hostwise import Page
from hostwise._firecrawl.options import ScrapeOptions

_HTML_TYPES = ("", "text/html", "application/xhtml+xml")
_UNSEEN = "script, style, noscript"
_MENUS = "nav, dialog, [role=navigation], [role=dialog], [role=search]"
# Within the content, these hold its title, its footnotes or a remark.
_FRAME = "header, footer, aside, [role=banner], [role=contentinfo], [role=complementary]"
_MAIN = "main, [role=main]"
_LONGEST_TEXT_OF_A_SHELL = 80
# A longer delay shows a page that is meant to be read.
_REFRESH = re.compile(r"""\s*[0-5](?:\.\d*)?\s*[;,]\s*(?:url\s*=\s*)?['"]?([^'"]+)""", re.IGNORECASE)
_META_TAGS = {
    "description": "description",
    "keywords": "keywords",
    "robots": "robots",
    "og:title": "ogTitle",
    "og:description": "ogDescription",
    "og:url": "ogUrl",
    "og:image": "ogImage",
    "og:locale": "ogLocale",
    "og:site_name": "ogSiteName",
    "article:published_time": "publishedTime",
    "article:modified_time": "modifiedTime",
}


class Converted(NamedTuple):
    formats: dict[str, Any]
    metadata: dict[str, str]
    is_html: bool = False
    is_shell: bool = False  # it has scripts and hardly any text, so a browser may show more
    leads_to: str | None = None  # by a <meta> refresh


def convert(url: str, content_type: str, body: bytes, options: ScrapeOptions) -> Converted:
    page = Page(url=url, headers={"Content-Type": content_type}, body=body)
    kind = content_type.partition(";")[0].strip().lower()
    return _of_html(page, options) if kind in _HTML_TYPES else _of_file(page, kind, options)


def _of_file(page: Page, kind: str, options: ScrapeOptions) -> Converted:
    if kind.startswith("text/") or kind.endswith(("json", "xml", "javascript", "yaml")):
        formats = dict.fromkeys(("markdown", "html", "rawHtml"), page.text)
    elif kind == "application/pdf" and not options.parsers:
        formats = {"markdown": b64encode(page.body).decode()}
    else:
        formats = {"markdown": page.markdown}
    return Converted({name: value for name, value in {**formats, "links": []}.items() if options.wants(name)}, {})


def _of_html(page: Page, options: ScrapeOptions) -> Converted:
    tree, formats = LexborHTMLParser(page.text), dict[str, Any]()
    declared = tree.css_first("base[href]")
    base = (declared and _absolute(page.url, declared.attributes["href"])) or page.url
    metadata = _metadata(tree)
    if options.wants("rawHtml"):
        formats["rawHtml"] = page.text
    if options.wants("links"):
        links = (_absolute(base, node.attributes["href"]) for node in tree.css("a[href], area[href]"))
        formats["links"] = list(dict.fromkeys(link.partition("#")[0] for link in links if link.startswith("http")))

    has_scripts = tree.css_first("script:not([type*=json])") is not None
    body = tree.body or tree.create_node("body")  # a frameset has none
    leads_to = _refresh_target(tree, base)
    _remove(body, _UNSEEN)
    is_shell = has_scripts and len(body.text(strip=True)) < _LONGEST_TEXT_OF_A_SHELL
    _resolve_addresses(body, base, keeps_inline_images=not options.remove_base64_images)
    html = "\n".join(node.html or "" for node in _content(body, options))
    if options.wants("html"):
        formats["html"] = html
    if options.wants("markdown"):
        formats["markdown"] = _markdown(html)
    return Converted(
        formats, metadata, is_html=True, is_shell=is_shell, leads_to=None if leads_to == page.url else leads_to
    )


def _metadata(tree: LexborHTMLParser) -> dict[str, str]:
    title, language = tree.css_first("title:not(svg title)"), tree.root and tree.root.attributes.get("lang")
    found = {
        "title": title.text().strip() if title else None,
        "language": language,
    }
    for attributes in (node.attributes for node in tree.css("meta[content]")):
        if key := _META_TAGS.get((attributes.get("property") or attributes.get("name") or "").lower()):
            found.setdefault(key, attributes["content"])
    return {key: value for key, value in found.items() if value}


def _refresh_target(tree: LexborHTMLParser, base: str) -> str | None:
    tag = tree.css_first("meta[http-equiv=refresh i]:not(noscript *)")
    found = tag and _REFRESH.match(tag.attributes.get("content") or "")
    target = _absolute(base, found[1]).partition("#")[0] if found else ""
    return target if target.startswith("http") else None


def _content(body: LexborNode, options: ScrapeOptions) -> list[LexborNode]:
    """The client's own choice of elements goes before ours."""
    if options.exclude_tags:
        _remove(body, ", ".join(options.exclude_tags))
    if options.include_tags:
        return _outermost(body, ", ".join(options.include_tags))
    if not options.only_main_content:
        return [body]
    trimmed = body.clone()
    _remove(trimmed, _MENUS)
    _remove(trimmed, _FRAME, except_within=f"article, section, {_MAIN}")
    # A page that is all menu, such as a table of contents, is its own main content.
    choices = (_outermost(trimmed, _MAIN), [trimmed])
    return next((nodes for nodes in choices if any(node.text(strip=True) for node in nodes)), [body])


def _remove(root: LexborNode, selector: str, except_within: str | None = None) -> None:
    shelters = {node.mem_id for node in root.css(except_within)} if except_within else set()
    for node in root.css(selector):
        if node.mem_id != root.mem_id and shelters.isdisjoint(_ancestors(node)):
            node.decompose(recursive=False)  # only unlinks it, so matches within it stay valid


def _outermost(root: LexborNode, selector: str) -> list[LexborNode]:
    matches = {node.mem_id: node for node in root.css(selector)}
    return [node for node in matches.values() if matches.keys().isdisjoint(_ancestors(node))]


def _ancestors(node: LexborNode) -> Iterator[int]:
    while (parent := node.parent) is not None:
        yield (node := parent).mem_id


def _resolve_addresses(body: LexborNode, base: str, *, keeps_inline_images: bool) -> None:
    for name in ("href", "src"):
        for node in body.css(f"[{name}]"):
            if not (address := node.attributes[name] or "").lstrip().startswith("data:"):
                node.attrs[name] = _absolute(base, address)
            elif not keeps_inline_images:
                del node.attrs[name]


def _absolute(base: str, reference: str | None) -> str:
    """Empty if it is malformed."""
    try:
        return join_url(base, reference or "")
    except ValueError:
        return ""


def _markdown(html: str) -> str:
    """Not `Page.markdown`, which would drop menus that the client has chosen to keep."""
    keep_all = html_to_markdown.PreprocessingOptions(remove_navigation=False, remove_forms=False)
    options = html_to_markdown.ConversionOptions(extract_metadata=False, preprocessing=keep_all)
    return html_to_markdown.convert(html, options).content or ""
