"""The manual's pages, parsed: their code blocks, links and anchors."""

import re
from collections import Counter
from dataclasses import dataclass
from itertools import pairwise

from markdown_it import MarkdownIt

from tests.support.fleet import ROOT

PAGES = ["README.md", "CHANGELOG.md", *sorted(str(path.relative_to(ROOT)) for path in ROOT.glob("docs/**/*.md"))]


@dataclass(frozen=True)
class Block:
    page: str
    line: int
    language: str
    text: str

    def __str__(self):
        return f"{self.page}:{self.line}"

    @property
    def file(self):
        """The name in a first line such as `# myapp.py`, under which the reader is to save the block."""
        found = re.match(r"# ([\w/]+\.(?:py|toml))\n", self.text)
        return found and found[1]


def tokens(page):
    return MarkdownIt().enable("table").parse((ROOT / page).read_text())


def blocks(page, *languages):
    fences = [token for token in tokens(page) if token.type == "fence" and token.info in languages]
    return [Block(page, fence.map[0] + 1, fence.info, fence.content) for fence in fences]


def links(page):
    inline = [child for token in tokens(page) for child in token.children or ()]
    return [target for child in inline if (target := child.attrGet("href") or child.attrGet("src"))]


def anchors(page):
    """As GitHub makes them from headings."""
    parsed, seen = tokens(page), Counter()
    for opening, heading in pairwise(parsed):
        if opening.type == "heading_open":
            text = "".join(child.content for child in heading.children)
            slug = re.sub(r"[^\w\- ]", "", text.lower()).replace(" ", "-")
            yield f"{slug}-{seen[slug]}" if seen[slug] else slug
            seen[slug] += 1


def table_rows(page):
    """The cells' Markdown, for each row below a table's head."""
    row = []
    parsed = tokens(page)
    for token, following in pairwise(parsed):
        if token.type == "td_open":
            row.append(following.content)
        elif token.type == "tr_close" and row:
            yield row
            row = []
