"""What the fleet knows about a host besides its pace: robots.txt, and whether its name resolves."""

import zlib
from typing import Literal

import msgspec

from _hostwise_redis.database import Database
from _hostwise_redis.scripts import milliseconds
from hostwise._core.state.scripts import script
from hostwise._model.records import RetryState, encode

_SAVE_SITE = script("save_site")

NAME_FIELD = "dns"
_WITNESSES_KEPT = 32
_WITNESS_LIFETIME = 86400


class Site(msgspec.Struct, array_like=True, frozen=True):
    """The state of an origin's robots.txt or of a file like it, or of a host's name."""

    state: Literal["known", "redirected", "suspended", "gave_up", "dead"]
    at: float
    until: float  # known: when it is stale; suspended: the next try
    has_rules: bool = False
    crawl_delay: float = 0.0
    reason: str = ""
    failures: int = 0
    next_url: str | None = None
    redirects: int = 0
    retry: RetryState | None = None
    since: float | None = None  # when our own DNS began to fail
    had_no_answer: bool = False  # the origin refused or ignored the connection
    shuts_out: bool = False  # its robots.txt lets us fetch nothing


decode_site = msgspec.msgpack.Decoder(Site).decode


class Sites:
    def __init__(self, database: Database) -> None:
        self._database = database

    def save(self, host: str, field: str, site: Site, robots_txt: bytes = b"") -> None:
        left = max(0.0, site.until - self._database.clock.now())
        # A count of failures must outlive its wait, even if no worker is free when that ends.
        lifetime = left + (60 if site.state == "known" else 86400)
        save = _SAVE_SITE(
            self._database.prefix_of(host),
            host=host,
            field=field,
            record=encode(site),
            lifetime=milliseconds(lifetime),
            robots_txt=zlib.compress(robots_txt, 1) if robots_txt else None,
            suspended_for=milliseconds(left) if site.state == "suspended" else 0,
        )
        self._database.run(save)

    def robots_txt(self, host: str, field: str) -> bytes | None:
        stored = self._database.redis.get(f"{self._database.prefix_of(host)}robots:{field}")
        return zlib.decompress(stored) if stored else None

    def add_witness(self, name: str) -> None:
        key, pipeline = f"{self._database.meta}witnesses", self._database.redis.pipeline(transaction=False)
        pipeline.zadd(key, {name: milliseconds(self._database.clock.now())})
        pipeline.zremrangebyrank(key, 0, -_WITNESSES_KEPT - 1).execute()

    def witnesses(self) -> list[str]:
        """Names that resolved lately, newest first."""
        since = milliseconds(self._database.clock.now() - _WITNESS_LIFETIME)
        key = f"{self._database.meta}witnesses"
        return [name.decode() for name in self._database.redis.zrange(key, "+inf", since, desc=True, byscore=True)]

    def some_waiting_hosts(self) -> list[str]:
        pipeline = self._database.redis.pipeline(transaction=False)
        for prefix in self._database.prefixes:
            pipeline.zrandmember(f"{prefix}backlog", 2)
        return [host.decode() for hosts in pipeline.execute() for host in hosts or ()]
