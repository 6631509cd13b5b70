"""What a browser loads in order to show a page: the attributes that name it, and the imports of a module."""

import re
from collections.abc import Iterator

from hostwise._web.css import css_references
from hostwise._web.markup import Attributes
from hostwise._web.patterns import repeated

_SVG_HREF = ("href", "xlink:href")
_SOURCES = {
    **dict.fromkeys(("img", "source", "audio", "track", "embed", "input", "frame", "iframe"), ("src",)),
    **dict.fromkeys(("use", "feimage"), _SVG_HREF),
    **dict.fromkeys(("image", "script"), ("src", *_SVG_HREF)),
    "video": ("src", "poster"),
    "object": ("data",),
}
LOADING_TAGS = frozenset({*_SOURCES, "style"})

_WITH_BACKGROUND = frozenset({"body", "table", "thead", "tbody", "tfoot", "tr", "td", "th", "col", "colgroup"})
_SRCSETS = frozenset({"srcset", "imagesrcset", "data-srcset", "data-lazy-srcset"})
_STYLES = frozenset(
    {"style", "fill", "stroke", "mask", "filter", "clip-path", "marker-start", "marker-mid", "marker-end"}
)
# Scripts that load lazily, or after consent, copy these into `src` or a style.
_LAZY_SOURCES = frozenset({"data-src", "data-lazy-src", "data-lazy", "data-original", "data-poster"})
_LAZY_BACKGROUNDS = frozenset({"data-bg", "data-background", "data-background-image"})
LOADING_RELATIONS = frozenset(
    {"stylesheet", "icon", "apple-touch-icon", "apple-touch-icon-precomposed", "mask-icon", "manifest"}
    | {"preload", "modulepreload", "prefetch"}
)

_PATH_OF_A_FILE = re.compile(r"[^{#./]*+[./][^{]*+")  # and not a colour, a word or a template's placeholder
_SRCSET_URL = re.compile(r"([^\s,]\S*+)(?:(?<=,)|" + repeated("[^,(]++", r"\([^)]*+") + ")", re.ASCII)
_MAPPED_MODULE = re.compile(r':\s*+"([^"]*+)(?<!/)"')
_NO_CODE = repeated(r"[\s;]++", r"//[^\n]*+", r"/\*.*?\*/", r"""["']use \w++["']""", r"with\s*+\{[^}]*+\}")
_IMPORT = re.compile(
    rf"""{_NO_CODE}(?:import|(?:import|export)\b[\w$\s,{{}}*]*?\bfrom)\s*+["']([^"'\n]*+)["']""", re.DOTALL
)


def loaded_by(name: str, attributes: Attributes, text: bytes) -> Iterator[str | None]:
    """One tag's references, but for a <link>'s `href`. Where a browser would pick one of several images, all count."""
    if name != "iframe" or "srcdoc" not in attributes:
        yield from map(attributes.get, _SOURCES.get(name, ()))
    if name == "style":
        yield from css_references(text.decode(errors="replace"))
    elif name == "script" and (kind := (attributes.get("type") or "").lower()) == "module":
        yield from module_imports(text.decode(errors="replace"))
    elif name == "script" and kind == "importmap":
        yield from (found[1] for found in _MAPPED_MODULE.finditer(text.decode(errors="replace")))
    for attribute, value in attributes.items():
        if not value:
            continue
        if attribute in _SRCSETS:
            yield from (candidate[1].rstrip(",") for candidate in _SRCSET_URL.finditer(value))
        elif attribute in _STYLES or (attribute in _LAZY_BACKGROUNDS and "url(" in value):
            yield from css_references(value)
        elif attribute in _LAZY_BACKGROUNDS or (attribute in _LAZY_SOURCES and name in _SOURCES):
            yield value if _PATH_OF_A_FILE.fullmatch(value) else None
        elif attribute == "background" and name in _WITH_BACKGROUND:
            yield value


def module_imports(script: str) -> Iterator[str]:
    """The imports with which a module starts. Further down, only a parser could tell them from text."""
    end = 0
    while found := _IMPORT.match(script, end):
        end = found.end()
        if found[1].startswith(("./", "../", "/", "http://", "https://")):  # any other is a name in an import map
            yield found[1]
