"""Where a user's handler raised, short enough to be kept with each failed record."""

from pathlib import Path
from traceback import TracebackException

from hostwise._settings.secrets import Scrubber

_OWN_FOLDER = f"{Path(__file__).parent}/"
_LONGEST_PART = 500  # a frame, or an error's message
_LONGEST = 3000


def traceback_of(error: Exception, scrub: Scrubber) -> str:
    """From the handler's own frame on. A longer one loses its middle."""
    report = TracebackException.from_exception(error)
    while report.stack and report.stack[0].filename.startswith(_OWN_FOLDER):
        del report.stack[0]
    text = "\n".join(scrub(part).rstrip()[:_LONGEST_PART] for part in report.format())
    if len(text) > _LONGEST:
        text = f"{text[: _LONGEST // 2]}\n  ...\n{text[-_LONGEST // 2 :]}"
    return text.encode(errors="backslashreplace").decode()
