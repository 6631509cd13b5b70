"""The text of a PDF, as PDFium reads it, within bounds on time, memory and length."""

import json
import os
import signal
import subprocess
import sys
import tempfile
import threading
from collections import Counter
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path
from typing import IO

from hostwise._errors import UsageError
from hostwise._web.text import escape_markdown

MOST_CPU_SECONDS = 20
MOST_MEMORY = 2**30
MOST_TEXT = 32 * 2**20  # bytes of JSON
_LONGEST_RUN = 6 * MOST_CPU_SECONDS  # on a busy machine
_LONGEST_HEADING = 150


@dataclass
class PdfText:
    paragraphs: list[tuple[float, str]] = field(default_factory=list)  # each with the height of its font
    problem: str | None = None  # why some or all of the text is missing

    def plain(self) -> str:
        return "\n\n".join(text for _, text in self.paragraphs)

    def markdown(self) -> str:
        """What is short, and clearly larger than most of the text, is a heading."""
        lengths = Counter[float]()
        for height, text in self.paragraphs:
            lengths[height] += len(text)
        usual = max(lengths, key=lengths.__getitem__, default=0.0)

        def written(height: float, text: str) -> str:
            if height < 1.25 * usual or len(text) > _LONGEST_HEADING:
                return text
            return f"{'#' if height >= 1.7 * usual else '##'} {' '.join(text.split())}"

        return "\n".join(f"{written(height, escape_markdown(text))}\n" for height, text in self.paragraphs)


def read_pdf(body: bytes) -> PdfText:
    """No file makes it raise. The pages that were read before a limit was reached are kept."""
    if find_spec("pypdfium2") is None:
        raise UsageError("Reading a PDF needs the extra `text`: pip install 'hostwise[text]'")
    program = [sys.executable, "-P", str(Path(__file__).with_name("pdf_reader.py"))]
    with tempfile.TemporaryFile() as file:
        file.write(body)
        file.seek(0)
        with subprocess.Popen(
            [*program, str(MOST_CPU_SECONDS), str(MOST_MEMORY)],
            stdin=file,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=_environment(),
        ) as reader:
            assert reader.stdout
            (timer := threading.Timer(_LONGEST_RUN, reader.kill)).start()
            try:
                text = _collected(reader.stdout)
            finally:
                timer.cancel()
                reader.stdout.close()  # which ends a reader that has more to say
    if reader.returncode == -signal.SIGXCPU:
        text.problem = f"it takes more than {MOST_CPU_SECONDS}s to read"
    elif reader.returncode:
        text.problem = text.problem or f"it is damaged, or takes more than {MOST_MEMORY >> 20} MiB to read"
    elif not text.paragraphs:
        text.problem = text.problem or "it holds no text, and may be a scan"
    text.problem = text.problem and f"the PDF was not read{' in full' if text.paragraphs else ''}: {text.problem}"
    return text


def _environment() -> dict[str, str]:
    """What Python needs to start, and none of the worker's secrets."""
    kept = {name: os.environ[name] for name in ("LD_LIBRARY_PATH", "PYTHONHOME") if name in os.environ}
    return kept | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))}


def _collected(output: IO[bytes]) -> PdfText:
    text, room = PdfText(), MOST_TEXT
    while (line := output.readline(room)).endswith(b"\n"):
        room -= len(line)
        if isinstance(page := json.loads(line), str):
            text.problem = text.problem or page
        else:
            text.paragraphs += map(tuple, page)
    if len(line) == room:
        text.problem = f"it holds more than {MOST_TEXT >> 20} MiB of text"
    return text
