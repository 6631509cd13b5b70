"""Live progress: redrawn in place on a terminal, plain lines elsewhere."""

import sys
import time
from collections import deque
from typing import Any, Self

from hostwise._api.service import Service
from hostwise._api.wording import trouble_line
from hostwise._cli.output import outcomes_line, pause_line, tell
from hostwise._model.records import Outcome
from hostwise._model.reports import Status
from hostwise._settings.units import describe_duration
from hostwise._terminal import printable

_PAUSES_SHOWN = 5
_REDRAW_EVERY = 0.5
_PLAIN_LINE_EVERY = 5.0
_RATE_WINDOW = 10.0
_ANSWERED: tuple[Outcome, ...] = ("fetched", "not_modified", "redirected", "http_error", "denied")


class ProgressDisplay:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._samples: deque[tuple[float, int]] = deque()
        self._redraw_at = 0.0
        self._plain_line_at = time.monotonic() + 2
        self._announced: set[tuple[str, object]] = set()
        self._live: Any = None

    def __enter__(self) -> Self:
        if sys.stderr.isatty():
            from rich.console import Console
            from rich.live import Live

            self._live = Live(console=Console(stderr=True), auto_refresh=False, transient=True)
            self._live.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._live:
            self._live.stop()

    def show(self, status: Status) -> None:
        now = time.monotonic()
        if now < self._redraw_at:
            return
        self._redraw_at = now + _REDRAW_EVERY
        headline = self._headline(status, now)
        paused, count = self._service.hosts.page(paused=True, limit=_PAUSES_SHOWN)
        more = [f"and {count - len(paused):,} more hosts are paused"] if count > len(paused) else []
        more += map(trouble_line, status.trouble)
        if self._live:
            from rich.text import Text

            # A line that wrapped would make the display jump.
            text = Text(no_wrap=True, overflow="ellipsis").append(headline, "bold").append(f"\n{outcomes_line(status)}")
            for line in (*map(pause_line, paused), *more):
                text.append(f"\n{printable(line)}", "yellow")
            self._live.update(text, refresh=True)
            return
        tell(*(pause_line(host) for host in paused if (host.host, host.paused_until) not in self._announced))
        self._announced = {(host.host, host.paused_until) for host in paused}
        if now >= self._plain_line_at:
            self._plain_line_at = now + _PLAIN_LINE_EVERY
            tell(f"{headline} | {outcomes_line(status)}", *more)

    def _headline(self, status: Status, now: float) -> str:
        pages = sum(status.outcomes.get(outcome, 0) for outcome in _ANSWERED)
        self._samples.append((now, pages))
        while self._samples[0][0] < now - _RATE_WINDOW:
            self._samples.popleft()
        then, pages_then = self._samples[0]
        rate = max(0, pages - pages_then) / (now - then) if now > then else 0.0
        handling = f", {status.handling:,} for handlers" if status.handling else ""
        paused = " | paused; `hostwise resume` goes on" if status.state == "paused" else ""
        counts = f"{status.done:,} done, {status.waiting:,} waiting{handling}"
        left = f", about {describe_duration(max(1, round(status.time_left)))} left" if status.time_left else ""
        return f"{counts} | {rate:,.1f} pages/s{left}{paused}"
