"""Hosts and their incidents, for people to read."""

from dataclasses import dataclass
from functools import partial

from _hostwise_redis.database import Database
from hostwise._core.state.scripts import pairs, script
from hostwise._core.state.sites import Site, decode_site
from hostwise_backoff._inner import Block, Gate, decode_block, decode_gate

_LIST_HOSTS = script("list_hosts")
_LIST_WAITING = script("list_waiting")
_LONGEST_PAUSE = script("longest_pause")
_READ_HOST = script("read_host")

# Bounds how long a listing can hold up Redis. An exact name is found beyond it.
MOST_LISTED_PER_PARTITION = 50_000


@dataclass(frozen=True, slots=True)
class HostState:
    host: str
    gate: Gate
    backlog: int
    is_active: bool
    sites: dict[str, Site]
    due_at: float | None = None  # None: it is being fetched, or has no work that can run
    waits_for_group: bool = False

    @property
    def is_paused(self) -> bool:
        """By a block, or because its name or its robots.txt cannot be had."""
        suspensions = (site.until for site in self.sites.values() if site.state == "suspended")
        return self.gate.blocked_for > 0 or max(suspensions, default=0.0) > self.gate.now


class Hosts:
    def __init__(self, database: Database) -> None:
        self._database = database

    def read(self, hosts: list[str]) -> list[HostState]:
        replies = self._database.run_many([_READ_HOST(self._database.prefix_of(host), host=host) for host in hosts])
        return [
            HostState(
                host,
                decode_gate(gate),
                int(backlog or 0),
                bool(lease),
                {field.decode(): decode_site(record) for field, record in pairs(sites).items()},
                float(due) / 1000 if due else None,
                bool(in_line_until),
            )
            for host, (gate, backlog, lease, due, in_line_until, sites) in zip(hosts, replies, strict=True)
        ]

    def page(self, *, search: str, only_paused: bool, offset: int, limit: int) -> tuple[list[HostState], int]:
        """Return one page of hosts, paused ones first and then by backlog, and the number that match."""
        listing = partial(
            _LIST_HOSTS,
            search=search,
            only_paused=only_paused,
            wanted=offset + limit,
            most_read=MOST_LISTED_PER_PARTITION,
        )
        replies = self._database.run_many([listing(prefix) for prefix in self._database.prefixes])
        ranked = sorted(
            ((float(rank), host) for _, flat in replies for host, rank in pairs(flat).items()), reverse=True
        )
        hosts = [host.decode() for _, host in ranked[offset : offset + limit]]
        return self.read(hosts), sum(matches for matches, _ in replies)

    def longest_pause(self, crawl_id: str) -> float:
        """The seconds until no host on which the crawl has work is blocked or suspended."""
        calls = [_LONGEST_PAUSE(prefix, crawl=crawl_id) for prefix in self._database.prefixes]
        return int(max(self._database.run_many(calls))) / 1000

    def waiting_ids(self, host: str, most: int) -> list[tuple[str, list[bytes]]]:
        """The ids at the heads of the host's lanes, each list with its crawl's id."""
        reply = self._database.run(_LIST_WAITING(self._database.prefix_of(host), host=host, most=most))
        return [(crawl_id.decode(), ids) for crawl_id, ids in reply]

    def incidents(self, host: str | None, limit: int) -> list[tuple[str, Block]]:
        """Newest first."""
        pipeline = self._database.redis.pipeline(transaction=False)
        for prefix in [self._database.prefix_of(host)] if host else self._database.prefixes:
            pipeline.zrevrange(f"{prefix}incidents", 0, -1 if host else limit - 1)
        found = []
        for name, _, record in (member.partition(b" ") for members in pipeline.execute() for member in members):
            if host in (None, name.decode()) and (block := decode_block(record)):
                found.append((name.decode(), block))
        return sorted(found, key=lambda incident: -incident[1].started)[:limit]
