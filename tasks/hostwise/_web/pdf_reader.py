"""A program that reads a PDF from its input, and writes a line of JSON for each page: its paragraphs and their heights.

A hostile file can hang PDFium, crash it or fill the memory, so it gets a process of its own. See pdf.py.
"""

import contextlib
import ctypes
import json
import re
import resource
import sys
from typing import Any

_LINE = re.compile(r"\S[^\r\n]*")
_MAY_BE_EXPONENT = re.compile(r"(?<=[\w)])[-−]?\d")
_HYPHENATION = re.compile("[\x02\ufffe]")  # PDFium has joined the two lines already


def main(seconds: int, memory: int) -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with contextlib.suppress(ValueError):  # the process has a lower limit already, or runs on macOS
        resource.setrlimit(resource.RLIMIT_CPU, (seconds, seconds + 1))
    with contextlib.suppress(ValueError):
        resource.setrlimit(resource.RLIMIT_AS, (memory, memory))
    import pypdfium2

    try:
        document = pypdfium2.PdfDocument(sys.stdin.buffer.read())
    except pypdfium2.PdfiumError as error:
        is_locked = error.err_code in (pypdfium2.raw.FPDF_ERR_PASSWORD, pypdfium2.raw.FPDF_ERR_SECURITY)
        print(json.dumps("it is encrypted" if is_locked else "it is damaged"))
        return
    for number in range(len(document)):
        try:
            with contextlib.closing(document[number]) as page:
                print(json.dumps(_Page(page.get_textpage(), pypdfium2.raw).paragraphs()), flush=True)
        except pypdfium2.PdfiumError:
            print(json.dumps(f"its page {number + 1} is damaged"))


class _Page:
    def __init__(self, text_page: Any, pdfium: Any) -> None:
        self._page, self._pdfium = text_page, pdfium
        self._text: str = text_page.get_text_range(errors="replace")

    def paragraphs(self) -> list[tuple[float, str]]:
        """A line starts one if it has another size than the line before, or is not just below it."""
        paragraphs: list[tuple[float, list[str]]] = []
        last_baseline = 0.0
        for line in _LINE.finditer(self._text):
            baseline, height = self._place(line.start())
            is_like_last = paragraphs and abs(height - paragraphs[-1][0]) <= height / 10
            if not (is_like_last and 0 <= last_baseline - baseline <= 1.5 * height):
                paragraphs.append((height, []))
            paragraphs[-1][1].append(self._with_exponents(line).rstrip())
            last_baseline = baseline
        return [(round(height, 1), _HYPHENATION.sub("", "\n".join(lines))) for height, lines in paragraphs]

    def _with_exponents(self, line: re.Match[str]) -> str:
        def marked(digit: re.Match[str]) -> str:
            at = line.start() + digit.start()
            (before, usual), (baseline, height) = self._place(at - 1), self._place(at)
            return f"^{digit[0]}" if height < 0.9 * usual and baseline - before > usual / 6 else digit[0]

        return _MAY_BE_EXPONENT.sub(marked, line[0])

    def _place(self, at: int) -> tuple[float, float]:
        """A character's baseline, and the height of its font."""
        pdfium, x, y, box = self._pdfium, ctypes.c_double(), ctypes.c_double(), self._pdfium.FS_RECTF()
        index = pdfium.FPDFText_GetCharIndexFromTextIndex(self._page, at)
        pdfium.FPDFText_GetCharOrigin(self._page, index, x, y)
        pdfium.FPDFText_GetLooseCharBox(self._page, index, box)
        return y.value, box.top - box.bottom


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
