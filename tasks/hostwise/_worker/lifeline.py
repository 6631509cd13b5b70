"""A supervised child's standard input: a socket that ends when the child should stop, and carries one word back."""

import contextlib
import os
import select
import socket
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


def is_cut() -> bool:
    return bool(select.select([_STANDARD_INPUT], [], [], 0)[0])


def say_ready() -> None:
    _say(_READY)


def say_cannot_start(reason: str) -> None:
    _say(_CANNOT_START + reason.encode(errors="replace")[:_LONGEST_REASON])


def _say(word: bytes) -> None:
    with contextlib.suppress(OSError):  # the supervisor may be gone already
        os.write(_STANDARD_INPUT, word)
