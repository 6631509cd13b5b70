"""Converts pages in another process. A parser holds the GIL, and a hostile page or selector may hang or crash it."""

import contextlib
import multiprocessing
import os
import resource
import signal
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from typing import TYPE_CHECKING

from hostwise import HostwiseError
from hostwise._firecrawl.options import ScrapeOptions

if TYPE_CHECKING:
    from hostwise._firecrawl.formats import Converted

_NICENESS = 5
_MOST_MEMORY = 2 * 2**30


class Converter:
    """For one thread. Its process starts with the first page, and ends when our end of the pipe closes."""

    def __init__(self, cpu_limit: float = 20.0) -> None:
        self._cpu_limit = cpu_limit
        self._child: tuple[BaseProcess, Connection] | None = None

    def convert(self, url: str, content_type: str, body: bytes, options: ScrapeOptions) -> "Converted":
        if self._child is None or not self._child[0].is_alive():
            self._child = self._start()
        process, pipe = self._child
        try:
            pipe.send((url, content_type, body, options))
            answer: Converted | str = pipe.recv()
        except (EOFError, OSError):
            process.join()
            is_late = process.exitcode == -signal.SIGPROF
            answer = f"it took more than {self._cpu_limit:g} s" if is_late else "the parser crashed"
        if isinstance(answer, str):
            raise HostwiseError(f"the page could not be converted: {answer}")
        return answer

    def _start(self) -> tuple[BaseProcess, Connection]:
        context = multiprocessing.get_context("spawn")  # a fork would copy other threads' locks
        ours, theirs = context.Pipe()
        with theirs:
            process = context.Process(target=_serve, args=(theirs, self._cpu_limit), daemon=True)
            process.start()
        return process, ours


def _serve(pipe: Connection, cpu_limit: float) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    os.nice(_NICENESS)
    with contextlib.suppress(ValueError):  # the limit is lower already
        resource.setrlimit(resource.RLIMIT_DATA, (_MOST_MEMORY, _MOST_MEMORY))
    from hostwise._firecrawl.formats import convert

    with contextlib.suppress(EOFError, OSError):
        while True:
            arguments = pipe.recv()
            signal.setitimer(signal.ITIMER_PROF, cpu_limit)  # its signal ends the process, even within a C call
            try:
                answer: Converted | str = convert(*arguments)
            except Exception as error:
                answer = f"{type(error).__name__}: {error!s:.200}"
            pipe.send(answer)
