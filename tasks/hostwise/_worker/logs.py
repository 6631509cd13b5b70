"""Log lines, as text or JSON, without secrets or control characters."""

import json
import logging
from datetime import UTC, datetime

from hostwise._permissions import private_opener
from hostwise._settings.model import Settings
from hostwise._settings.secrets import Scrubber
from hostwise._terminal import printable

# Two lines for every message would drown the rest. Flower shows them.
_CHATTY = ("celery.app.trace", "celery.worker.strategy", "botocore", "urllib3")


class _Formatter(logging.Formatter):
    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self._scrub, self._is_json = Scrubber(settings), settings.log.format == "json"

    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        message = self._scrub(record.getMessage())
        trace = self._scrub(self.formatException(record.exc_info)) if record.exc_info else ""
        if self._is_json:
            fields = {"time": time, "level": record.levelname.lower(), "logger": record.name, "pid": record.process}
            return json.dumps(fields | {"message": message} | ({"exception": trace} if trace else {}))
        lines = [
            f"{time} {record.levelname} [{record.process}] {message}",
            *(f"  {line}" for line in trace.splitlines()),
        ]
        return "\n".join(map(printable, lines))


def set_up_logging(settings: Settings, file: str | None = None) -> None:
    if file:
        open(file, "ab", opener=private_opener).close()
    handler = logging.FileHandler(file) if file else logging.StreamHandler()
    handler.setFormatter(_Formatter(settings))
    logging.basicConfig(level=settings.log.level.upper(), handlers=[handler], force=True)
    logging.captureWarnings(True)
    for name in _CHATTY:
        is_wanted = settings.log.level == "debug" and name.startswith("celery")
        logging.getLogger(name).setLevel(logging.INFO if is_wanted else logging.WARNING)
