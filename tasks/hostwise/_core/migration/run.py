"""Brings state of an earlier format up to date, in place. Every step can be cut short and run again."""

import logging
import time
from itertools import islice
from typing import TYPE_CHECKING

from hostwise._core.migration.identities import migrate_identities
from hostwise._core.state.fleet import Fleet
from hostwise._core.state.scripts import script
from hostwise._errors import HostwiseError
from hostwise._settings.model import Settings
from hostwise_backoff._inner import FORMAT_KEY, FORMAT_VERSION, Database

if TYPE_CHECKING:
    from hostwise._core.state.state import State

log = logging.getLogger("hostwise")

_SORT_CLOSING = script("sort_closing")
_INDEX_CRAWLS = script("index_crawls")


def migrate(state: "State", settings: Settings) -> None:
    database = state.database
    version, is_under_way = database.redis.hmget(FORMAT_KEY, "version", "migrating")
    if int(version) == FORMAT_VERSION and not is_under_way:
        return
    _refuse_while_old_workers_live(database)
    # From here on the earlier release refuses the state, but one of its workers may just have started.
    database.redis.hset(FORMAT_KEY, mapping={"version": FORMAT_VERSION, "migrating": 1})
    _refuse_while_old_workers_live(database)

    database.run(_SORT_CLOSING(database.meta))
    crawl_ids = (crawl_id for crawl_id, _ in database.redis.hscan_iter(f"{database.meta}crawl_names", count=500))
    while page := list(islice(crawl_ids, 500)):
        database.run_many([_INDEX_CRAWLS(prefix, crawls=page) for prefix in database.prefixes])

    migrate_identities(state, settings)

    database.redis.hdel(FORMAT_KEY, "migrating")
    log.info("migrated the state at %s to format %d", database.address, FORMAT_VERSION)


def _refuse_while_old_workers_live(database: Database) -> None:
    """A worker that was killed a moment ago is still listed. Wait until each has spoken again, or fallen silent."""
    fleet, first_seen = Fleet(database), dict[str, float]()
    while old := [worker for worker in fleet.roll_call()[0] if worker.format < FORMAT_VERSION]:
        if any(first_seen.setdefault(worker.name, worker.seen_at) != worker.seen_at for worker in old):
            raise HostwiseError(
                f"the state at {database.address} must be migrated to format {FORMAT_VERSION}, but workers of format "
                f"{old[0].format} are running on it ({', '.join(sorted(worker.name for worker in old)[:5])}): "
                "stop them all, then try again"
            )
        time.sleep(0.2)
