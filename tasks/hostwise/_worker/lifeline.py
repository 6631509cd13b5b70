"""A supervised child's standard input: a socket that ends when the child should stop, and carries one word back."""

import contextlib
import fcntl
import os
import signal
import socket
from collections.abc import Callable
from dataclasses import dataclass

_STANDARD_INPUT = 0
_READY, _CANNOT_START = b"+", b"-"
_LONGEST_REASON = 2000


@dataclass(frozen=True, slots=True)
class LastWord:
    was_ready: bool
    reason: str | None  # why it could not start


class Lifeline:
    """The supervisor's end."""

    def __init__(self) -> None:
        self._own_end, self.childs_end = socket.socketpair()

    def cut(self) -> LastWord:
        with self._own_end:
            return self.listen()

    def listen(self) -> LastWord:
        said = b""
        with contextlib.suppress(OSError):
            said = self._own_end.recv(_LONGEST_REASON, socket.MSG_DONTWAIT | socket.MSG_PEEK)
        reason = said[1:].decode(errors="replace") if said.startswith(_CANNOT_START) else None
        return LastWord(said.startswith(_READY), reason)


def when_cut(stop: Callable[[], object]) -> None:
    """Call `stop` once, in a signal handler, when the supervisor closes its end or dies.

    The kernel sends SIGIO, which works in every kind of child. A thread would be unsafe to fork, and Celery's timer
    stands still while the broker is away.
    """
    once = iter([stop])

    def check(*_: object) -> None:
        if _is_cut() and (call := next(once, None)):
            call()

    signal.signal(signal.SIGIO, check)
    fcntl.fcntl(_STANDARD_INPUT, fcntl.F_SETOWN, os.getpid())
    fcntl.fcntl(_STANDARD_INPUT, fcntl.F_SETFL, os.O_ASYNC | os.O_NONBLOCK)
    check()  # no signal comes for a cut that is already there


def say_ready() -> None:
    _say(_READY)


def say_cannot_start(reason: str) -> None:
    _say(_CANNOT_START + reason.encode(errors="replace")[:_LONGEST_REASON])


def _is_cut() -> bool:
    try:
        return not os.read(_STANDARD_INPUT, 1)
    except OSError as error:  # a close is a reset if our word is still unread
        return not isinstance(error, BlockingIOError)


def _say(word: bytes) -> None:
    with contextlib.suppress(OSError):  # the supervisor may be gone already
        os.write(_STANDARD_INPUT, word)
