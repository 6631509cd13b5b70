"""Finds out which page kills a fetch worker, without blaming the pages that were in flight beside it.

After a crash, a host's URLs are fetched one at a time. If a worker crashes twice more while fetching the same URL, that
URL is a suspect. A worker tries one suspect at a time, and only a crash during that trial counts against it.
"""

import random

from gevent.lock import Semaphore

from hostwise._core.state.leases import Lease
from hostwise._core.state.state import State
from hostwise._model.records import Ref
from hostwise._settings.model import Settings

_WAIT_FOR_TRIAL = (0.5, 2.0)


class Suspects:
    def __init__(self, state: State, settings: Settings) -> None:
        self._state, self._wakeups, self._rules = state, state.wakeups, settings.quarantine
        self._on_trial: tuple[str, bytes] | None = None
        self._deciding = Semaphore()

    def admit(self, lease: Lease) -> bool:
        """Return whether the turn may run now, or hand its lease back."""
        if lease.suspect is None:
            return True
        with self._deciding:
            if self._on_trial and self._wakeups.is_in_hand(*self._on_trial):
                lease.release(random.uniform(*_WAIT_FOR_TRIAL), lease.notes)
                return False
            self._on_trial = (lease.host, lease.suspect)
            was_fatal = self._wakeups.begin_trial(lease.host, lease.suspect)
        crawl_id, _, id = lease.suspect.partition(b":")
        crawl = self._state.crawls.by_id(crawl_id.decode()) if was_fatal else None
        if crawl and (entry := self._state.frontier.waiting_entry(crawl.id, Ref(f"http://{lease.host}/", id))):
            owner = self._state.sessions.owner_of_marks(crawl, entry)
            self._state.marks.strike(entry, "a worker died while fetching it", self._rules, owner)
        return True

    def turn_ended(self, host: str) -> None:
        if self._on_trial and self._on_trial[0] == host:
            self._on_trial = None
