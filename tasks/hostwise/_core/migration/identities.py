"""Formats 1 and 2 shared all cookies, kept marks for ever, and left a request's headers out of its id."""

import logging
from collections.abc import Iterator
from itertools import islice

from msgspec.structs import replace

from _hostwise_redis.database import Database
from _hostwise_redis.scripts import milliseconds
from hostwise._core.migration.format_1 import unnoted_size_limit
from hostwise._core.state.crawls import Spec
from hostwise._core.state.rows import entry_in, is_waiting
from hostwise._core.state.state import State
from hostwise._errors import StorageError
from hostwise._model.records import Entry, decode_mark, encode
from hostwise._settings.model import Settings
from hostwise._web.urls import host_of, origin_of

log = logging.getLogger("hostwise")

_JAR_LIFETIME = 30 * 86400


def migrate_identities(state: State, settings: Settings) -> None:
    crawls = state.crawls.all()
    _hand_over_jars(state.database, crawls[0] if len(crawls) == 1 else None)
    for prefix in state.database.prefixes:
        _date_marks(state.database, prefix, settings.dead.recheck_after)
    for crawl in crawls:
        _read_requests(state, crawl)


def _hand_over_jars(database: Database, heir: Spec | None) -> None:
    """Give the shared cookies to the only crawl.

    With several crawls they are dropped, since their owner is unknown. Logins are dropped too, so that they run again
    and set their cookies anew.
    """
    redis = database.redis
    for key in list(redis.scan_iter(database.pattern("*"), count=1000)):
        prefix, _, name = key.decode(errors="replace").partition("}:")
        kind, _, domain = name.partition(":")
        if kind == "cookies" and heir:
            redis.zadd(f"{prefix}}}:jars:{heir.id}", {domain: milliseconds(database.clock.now() + _JAR_LIFETIME)})
            if cookies := redis.hgetall(key):
                redis.hset(jar := f"{prefix}}}:jar:{heir.id}:{domain}", mapping=cookies)
                redis.expire(jar, _JAR_LIFETIME)
        if kind in ("cookies", "login", "nudges", "skipped", "probes"):  # the last two name pages by their positions
            redis.unlink(key)


def _date_marks(database: Database, prefix: str, first_hold: float) -> None:
    """Date each dead mark from now. Each quarantine goes on binding all requests, as it did in those formats."""
    redis, now = database.redis, database.clock.now()
    for key in (f"{prefix}dead", f"{prefix}quarantine_info"):
        stored = ((id, decode_mark(record)) for id, record in redis.hscan_iter(key, count=500))
        if key.endswith("dead"):
            dated = (
                (id, replace(m, at=now, holds_for=first_hold, dead_since=m.at)) for id, m in stored if not m.holds_for
            )
        else:
            dated = ((id, replace(mark, binds_all=True)) for id, mark in stored)
        while page := {id: encode(mark) for id, mark in islice(dated, 500)}:
            redis.hset(key, mapping=page)


def _read_requests(state: State, crawl: Spec) -> None:
    redis, origins = state.database.redis, set[str]()
    for prefix in state.database.prefixes:
        for entry in _waiting(state.database, prefix, crawl):
            origins.update(_named_origin(entry))
            if entry.is_sent_once and _may_have_arrived(entry):
                redis.sadd(f"{prefix}sent:{crawl.id}", entry.id)
    try:
        for entry, verdict in state.results.stream(crawl.id):
            origins.update(_named_origin(entry))
            if limit := unnoted_size_limit(verdict):
                partition = state.database.partition_of(host_of(entry.url))
                for _, row in state.results.rows_by_id(crawl.id, partition, [entry.id]):
                    state.frontier.revise(crawl.id, entry, replace(verdict, size_limit=limit), seen=row, stages=())
    except StorageError as error:
        log.warning("crawl %s: enqueue its seeds again, if their hosts have credentials: %s", crawl.name, error)
    state.sessions.name_origins(crawl.id, origins)
    if any(redis.exists(f"{prefix}headers:{crawl.id}") for prefix in state.database.prefixes):
        state.crawls.amend(crawl, has_given_ids=True)


def _waiting(database: Database, prefix: str, crawl: Spec) -> Iterator[Entry]:
    stored = database.redis.hscan_iter(f"{prefix}urls:{crawl.id}", count=1000)
    return (entry_in(value) for _, value in stored if is_waiting(value))


def _named_origin(entry: Entry) -> list[str]:
    return [origin_of(entry.url)] if entry.parent is None else []


def _may_have_arrived(entry: Entry) -> bool:
    """It waits to be sent again, and its last failure does not show that it was turned away."""
    turned_away = ("HTTP 408", "HTTP 425", "HTTP 429", "HTTP 430", "HTTP 503", "throttle", "logged out", "refused")
    return entry.last_failure is not None and not any(words in entry.last_failure for words in turned_away)
