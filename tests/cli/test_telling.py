import io
import logging
import sys

from hostwise._cli.output import tell


def test_another_threads_log_line_never_lands_inside_a_line(monkeypatch):
    """With PYTHONUNBUFFERED each write goes out by itself, and Flower's threads log while its link is printed."""
    terminal = io.StringIO()
    handler = logging.StreamHandler(terminal)

    class LosingTheCpuAfterEachWrite(io.TextIOBase):
        def write(self, text):
            terminal.write(text)
            handler.emit(logging.makeLogRecord({"msg": "2026 INFO Connected"}))

    monkeypatch.setattr(sys, "stderr", LosingTheCpuAfterEachWrite())
    tell(link := "http://127.0.0.1:5555/crawls?token=abc")
    assert link in terminal.getvalue().splitlines()
