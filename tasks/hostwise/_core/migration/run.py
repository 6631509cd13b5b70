"""Brings state of an earlier format up to date, in place. Every step can be cut short and run again."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from _hostwise_redis.connecting import REDIS_ERRORS
from _hostwise_redis.database import FORMAT_KEY, FORMAT_VERSION, Database
from hostwise._core.migration import format_1, identities, queues, rows, shared_files
from hostwise._core.state.state import State
from hostwise._errors import HostwiseError
from hostwise._settings.model import Settings

log = logging.getLogger("hostwise")

_LOCK_LASTS = 10.0


def migrate(state: State, settings: Settings) -> None:
    database, redis = state.database, state.database.redis
    with _alone(database):
        if redis.hmget(FORMAT_KEY, "version", "migrating") == [b"%d" % FORMAT_VERSION, None]:
            return
        _refuse_while_old_workers_live(state)
        # From here on the earlier release refuses the state, but one of its workers may just have started.
        redis.hset(FORMAT_KEY, mapping={"version": FORMAT_VERSION, "migrating": 1})
        _refuse_while_old_workers_live(state)

        format_1.add_indexes(state)
        rows.migrate_rows(state, settings)
        queues.migrate_queues(state)
        identities.migrate_identities(state, settings)
        shared_files.note_shares(state)
        redis.hdel(FORMAT_KEY, "migrating")
    log.info("migrated the state at %s to format %d", database.address, FORMAT_VERSION)


@contextmanager
def _alone(database: Database) -> Iterator[None]:
    """A second migration that lagged behind would overwrite what workers had begun to do."""
    lock, is_done = database.redis.lock(f"{database.meta}migrating", _LOCK_LASTS, thread_local=False), threading.Event()

    def keep() -> None:
        while not is_done.wait(_LOCK_LASTS / 5):
            with suppress(*REDIS_ERRORS):
                lock.reacquire()

    with lock:
        threading.Thread(target=keep, name="hostwise migration", daemon=True).start()
        try:
            yield
        finally:
            is_done.set()


def _refuse_while_old_workers_live(state: State) -> None:
    """A worker that was killed a moment ago is still listed. Wait until each has spoken again, or fallen silent."""
    first_seen: dict[str, float] = {}
    while old := [worker for worker in state.fleet.roll_call()[0] if worker.format < FORMAT_VERSION]:
        if any(first_seen.setdefault(worker.name, worker.seen_at) != worker.seen_at for worker in old):
            raise HostwiseError(
                f"the state at {state.database.address} must be migrated to format {FORMAT_VERSION}, but workers of "
                f"format {old[0].format} are running on it ({', '.join(sorted(worker.name for worker in old)[:5])}): "
                "stop them all, then try again"
            )
        time.sleep(0.2)
