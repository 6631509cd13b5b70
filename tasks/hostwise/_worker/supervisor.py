"""Runs child processes, restarts those that die, and makes sure that none outlives us."""

import contextlib
import logging
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from hostwise._errors import HostwiseError
from hostwise._permissions import private_opener
from hostwise._settings.model import Settings
from hostwise._settings.sources import INHERITED, to_inherited
from hostwise._worker.lifeline import Lifeline

log = logging.getLogger("hostwise")

SHUT_DOWN = 97  # the exit status of a child that an operator has told to stop

_HEALTHY_AFTER = 10.0
_EARLY_EXITS_THAT_ARE_FATAL = 3


@dataclass(frozen=True, slots=True)
class Program:
    """A Python module to run. It must stop when its standard input closes."""

    name: str
    module: str
    arguments: tuple[str, ...] = ()
    is_on_demand: bool = False


@dataclass(slots=True)
class _Child:
    program: Program
    process: "subprocess.Popen[bytes]"
    lifeline: Lifeline
    started_at: float
    early_exits: int = 0
    has_been_ready: bool = False


class Supervisor:
    def __init__(
        self,
        programs: Sequence[Program],
        settings: Settings,
        *,
        log_file: Path | None,
        keep_open: Sequence[int] = (),
        has_demand: Callable[[], bool] = lambda: False,
    ) -> None:
        """Children inherit the descriptors in `keep_open`. Programs that are on demand wait for `has_demand`."""
        self._environment = {**os.environ, INHERITED: to_inherited(settings)}
        self._log_file, self._keep_open = log_file, keep_open
        self._failure: str | None = None
        self._is_stopping = threading.Event()
        self._on_demand, self._has_demand = [program for program in programs if program.is_on_demand], has_demand
        self._children = [self._start(program) for program in programs if not program.is_on_demand]
        self._watcher = threading.Thread(target=self._watch, name="hostwise supervisor", daemon=True)
        self._watcher.start()

    def check(self) -> None:
        """Raise if a child cannot even start, or if one that a run depends on was shut down."""
        if self._failure:
            raise HostwiseError(self._failure)

    def await_ready(self, timeout: float) -> None:
        """Return when every child has said that it is ready. Raise if one cannot start."""
        gives_up_at = time.monotonic() + timeout
        while late := [c for c in self._children if not (c.has_been_ready or c.lifeline.listen().was_ready)]:
            self.check()
            if time.monotonic() > gives_up_at:
                raise HostwiseError(f"{late[0].program.name} did not start within {timeout:.0f} s")
            time.sleep(0.05)

    def begin_stopping(self) -> None:
        """Tell the children to finish what is in flight."""
        self._is_stopping.set()
        self._watcher.join()
        for child in self._children:
            child.lifeline.cut()

    def has_ended(self) -> bool:
        return self._is_stopping.is_set() and all(child.process.poll() is not None for child in self._children)

    def stop(self, grace: float | None) -> None:
        """Let the children finish what is in flight. Kill them after `grace` seconds, or at another Ctrl-C."""
        try:
            self.begin_stopping()
            ends_at = None if grace is None else time.monotonic() + grace
            with contextlib.suppress(subprocess.TimeoutExpired):
                for child in self._children:
                    child.process.wait(None if ends_at is None else max(0.0, ends_at - time.monotonic()))
        finally:
            for child in self._children:
                if child.process.poll() is None:
                    _kill_group(child.process)
                    child.process.wait()

    def _start(self, program: Program) -> _Child:
        return _Child(program, *self._spawn(program), time.monotonic())

    def _spawn(self, program: Program) -> "tuple[subprocess.Popen[bytes], Lifeline]":
        lifeline = Lifeline()
        with lifeline.childs_end, contextlib.ExitStack() as files:
            output = files.enter_context(open(self._log_file, "ab", opener=private_opener)) if self._log_file else None
            process = subprocess.Popen(
                [sys.executable, "-P", "-u", "-m", program.module, *program.arguments],
                stdin=lifeline.childs_end.fileno(),
                stdout=output,
                stderr=output,
                env=self._environment,
                pass_fds=self._keep_open,
                start_new_session=True,  # Ctrl-C is for us: we stop the children in order
            )
        return process, lifeline

    def _watch(self) -> None:
        while not self._is_stopping.wait(0.25) and not self._failure:
            for child in list(self._children):
                if (status := child.process.poll()) == SHUT_DOWN:
                    self._let_go(child)
                elif status is not None:
                    self._restart(child, status)
            while self._on_demand and self._has_demand():
                try:
                    self._children.append(self._start(program := self._on_demand.pop()))
                except OSError as error:
                    self._failure = f"{program.name} cannot start: {error}"

    def _let_go(self, child: _Child) -> None:
        _kill_group(child.process)
        child.lifeline.cut()
        name, self._children = child.program.name, [other for other in self._children if other is not child]
        # A local run, which logs to a file, waits for its workers. With the last of a kind gone, it would wait for
        # ever.
        if self._log_file and all(other.program.name != name for other in self._children):
            self._failure = f"{name} was shut down by an operator"
        else:
            log.warning("%s was shut down by an operator, and is not started again", name)

    def _restart(self, child: _Child, status: int) -> None:
        _kill_group(child.process)
        name, said = child.program.name, child.lifeline.cut()
        # What has started once can start again: Redis may only be away for a while.
        child.has_been_ready |= said.was_ready
        if said.reason and not child.has_been_ready:
            self._failure = f"{name} cannot start: {said.reason}"
            return
        # A signal is an accident, however soon it comes. An error exit at start-up will only happen again.
        is_early = not child.has_been_ready and status > 0 and time.monotonic() - child.started_at < _HEALTHY_AFTER
        child.early_exits = child.early_exits + 1 if is_early else 0
        if child.early_exits >= _EARLY_EXITS_THAT_ARE_FATAL:
            self._failure = f"{name} cannot start{self._last_words()}"
            return
        what = f"could not start: {said.reason}" if said.reason else f"ended with status {status}"
        log.warning("%s %s; starting it again", name, what)
        try:
            child.process, child.lifeline = self._spawn(child.program)
        except OSError as error:
            self._failure = f"{name} cannot start: {error}"
        child.started_at = time.monotonic()

    def _last_words(self) -> str:
        if self._log_file is None:
            return ""
        with self._log_file.open("rb") as file:
            file.seek(max(0, self._log_file.stat().st_size - 2000))
            last_line = file.read().decode(errors="replace").strip().rpartition("\n")[2]
        return f": {last_line.removeprefix('hostwise: ')} (see {self._log_file})"


def _kill_group(process: "subprocess.Popen[bytes]") -> None:
    """Along with a handler worker's pool, and whatever its handlers have started."""
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)
