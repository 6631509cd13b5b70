"""A body of any type as text to read, for a page's `markdown` and `main_text` and for the Markdown export."""

import re
from collections.abc import Callable
from functools import cached_property

from hostwise._web.charset import HTML_TYPES, decode_text, media_type
from hostwise._web.pdf import PdfText, read_pdf
from hostwise._web.text import main_text, to_markdown

PDF_TYPES = ("application/pdf", "application/x-pdf", "application/acrobat", "text/pdf")
# Servers that do not know a file's type, or want it downloaded, say one of these.
VAGUE_TYPES = (
    *("", "application/octet-stream", "binary/octet-stream", "application/unknown"),
    *("application/download", "application/x-download", "application/force-download"),
)

_PDF_START = re.compile(rb"(?:\xef\xbb\xbf)?\s{0,1000}%PDF-")
_CONTROL = re.compile("[\x00-\x08\x0e-\x1a\x1c-\x1f]")
_SELF_CLOSED = re.compile(r"<(?!br\b)([A-Za-z][\w:-]*+)((?:[^<>\"'/]++|\"[^\"<]*+\"|'[^'<]*+')*+)/>")


def is_pdf(content_type: str | None, start: bytes) -> bool:
    """By its first bytes too, because servers often give a download the wrong type."""
    return media_type(content_type) in PDF_TYPES or _PDF_START.match(start) is not None


class Document:
    def __init__(self, url: str, content_type: str | None, body: bytes) -> None:
        self._url, self._content_type, self._body = url, content_type, body
        self._kind = media_type(content_type)

    @classmethod
    def rendered(cls, url: str, html: bytes) -> "Document":
        return cls(url, "text/html; charset=utf-8", html)

    def markdown(self) -> str:
        return self._pdf.markdown() if self._pdf else self._converted(to_markdown)

    def main_text(self) -> str:
        return self._pdf.plain() if self._pdf else self._converted(main_text)

    @cached_property
    def problem(self) -> str | None:
        """Why it gives no text, or only a part."""
        if self._pdf:
            return self._pdf.problem
        if self._kind and self._kind not in HTML_TYPES and not self._kind.startswith("text/"):
            return f"it is {self._kind:.100}, and not HTML, text or a PDF"
        return "it holds binary data, and not text" if len(_CONTROL.findall(self._text, 0, 1000)) > 50 else None

    @cached_property
    def _pdf(self) -> PdfText | None:
        return read_pdf(self._body) if is_pdf(self._content_type, self._body) else None

    @cached_property
    def _text(self) -> str:
        return decode_text(self._body, self._content_type, self._url)

    def _converted(self, convert: Callable[[str, str], str]) -> str:
        """Other text than HTML stays as it is."""
        if self.problem:
            return ""
        if self._kind == "application/xhtml+xml":  # to an HTML parser, all that follows <script/> is a script
            return convert(_SELF_CLOSED.sub(r"<\1\2></\1>", self._text), self._url)
        return convert(self._text, self._url) if self._kind in ("", "text/html") else self._text
