"""Waits for any number of tickets with one thread and one connection. Redis says when a result has come."""

import contextlib
import logging
import os
import secrets
import threading
import time
from concurrent.futures import Future, InvalidStateError

from _hostwise_redis.connecting import REDIS_ERRORS
from hostwise._core.state.rows import Stored
from hostwise._errors import UsageError
from hostwise._tickets.store import TicketStore

log = logging.getLogger("hostwise")

# A failover can lose the note that we listen, and a ticket can lapse, without a word.
_READ_ALL_EVERY = 5.0


class NoSuchTicket(UsageError):
    def __init__(self, ticket: object) -> None:
        super().__init__(f"there is no ticket {ticket!r:.80} in this crawl: it may have expired (tickets.ttl)")


class Listener:
    _pid: int
    _is_running: bool

    def __init__(self, tickets: TicketStore) -> None:
        self._tickets = tickets
        self._start_afresh()

    def listen(self, ticket: str) -> Future[Stored]:
        """The future gets the result, or `NoSuchTicket`. Cancel it to stop waiting."""
        if self._pid != os.getpid():
            self._start_afresh()
        future: Future[Stored] = Future()
        with self._lock:
            self._futures.setdefault(ticket, set()).add(future)
        future.add_done_callback(lambda _: self._forget(ticket, future))
        with contextlib.suppress(*REDIS_ERRORS):  # the thread goes on trying
            self._read([ticket])
        with self._lock:
            if self._futures and not self._is_running:
                self._is_running = True
                threading.Thread(target=self._run, name="hostwise tickets", daemon=True).start()
        return future

    def _start_afresh(self) -> None:
        """Also in a forked child, which has its parent's fields but not its thread."""
        self._name, self._cursor, self._lock = secrets.token_hex(8), b"0", threading.Lock()
        self._futures: dict[str, set[Future[Stored]]] = {}
        self._is_running, self._pid = False, os.getpid()

    def _forget(self, ticket: str, future: Future[Stored]) -> None:
        with self._lock:
            self._futures[ticket].discard(future)
            if not self._futures[ticket]:
                del self._futures[ticket]

    def _run(self) -> None:
        reads_all_at = time.monotonic() + _READ_ALL_EVERY
        while self._has_work():
            try:
                if time.monotonic() >= reads_all_at:
                    self._read(list(self._futures))
                    reads_all_at = time.monotonic() + _READ_ALL_EVERY
                answered, self._cursor = self._tickets.read_inbox(self._name, self._cursor, _READ_ALL_EVERY)
                self._read([ticket for ticket in answered if ticket in self._futures])
            except Exception as error:
                # Mostly Redis is away, or the crawler was closed under us. Those who wait have their own timeouts.
                log.debug("waiting for tickets: %r", error)
                reads_all_at = 0.0
                time.sleep(0.5)

    def _has_work(self) -> bool:
        with self._lock:
            self._is_running = bool(self._futures)
            return self._is_running

    def _read(self, tickets: list[str]) -> None:
        for ticket, record in zip(tickets, self._tickets.read(tickets, self._name), strict=True):
            with self._lock:
                futures = list(self._futures.get(ticket, ()))
            for future in futures:
                with contextlib.suppress(InvalidStateError):  # it was cancelled, or another thread was quicker
                    if record is None:
                        future.set_exception(NoSuchTicket(ticket))
                    elif record.result:
                        future.set_result(record.result)
