"""Every key of the core. Slices declare theirs in the same way."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any, Literal, NamedTuple

from _hostwise_redis.database import Database
from hostwise._core.slices import registered


class Key(NamedTuple):
    """`pattern` follows a partition's prefix, or the deployment's if it starts with `meta:`."""

    pattern: str
    type: Literal["string", "list", "set", "hash", "sorted set", "stream"]
    holds: str
    expires: bool = False
    lists_crawls: bool = False  # by their ids, as fields or members
    # The key that lists the values of its last placeholder: a set, a sorted set, or the hash that counts the buckets.
    names_in: str | None = None


KEYS = (
    # Crawls
    Key("meta:crawls", "hash", "Each crawl's description, by name"),
    Key("meta:crawl_names", "hash", "Each crawl's name, by id"),
    Key("crawl:<crawl>", "hash", "Controls (revision, paused, halted, closes_at, refresh, ...) and counters"),
    Key("unfinished", "hash", "The crawls that have work, and their waiting URLs", lists_crawls=True),
    Key("held", "hash", "The crawls that are paused or halted", lists_crawls=True),
    Key("meta:closing", "sorted set", "Crawls by their time limit", lists_crawls=True),
    Key("meta:scope:<crawl>", "set", "The hosts or prefixes that its seeds have put in scope"),
    Key("meta:budget_counts:<crawl>", "hash", "How many pages count against its budget"),
    Key("meta:budget_latest:<crawl>", "sorted set", "The latest ids to take or free a place there"),
    Key("meta:host_budget:<crawl>", "hash", "How many of those each host has"),
    Key("meta:over_budget:<crawl>", "sorted set", "The latest links that the budget refused, which may yet fit"),
    Key("variants:<crawl>", "hash", "How many query variants each path has"),
    Key("meter:<crawl>", "string", "Its recent rate", expires=True),
    Key("meta:failures:<crawl>", "hash", "The records that a stage carried on past"),
    Key("meta:halts:<crawl>", "hash", "The failure that halted each stage"),
    Key("meta:resumes:<crawl>", "hash", "When each stage was last resumed"),
    Key("meta:deletions", "hash", "The deletions that are under way"),
    Key("meta:erased", "sorted set", "Crawls erased lately, for machines with a folder of their own"),
    Key("meta:keeping", "sorted set", "The crawls that have a `keep`", lists_crawls=True),
    Key(
        "meta:expiry_due:<store>",
        "sorted set",
        "Those, by their next expiry",
        expires=True,
        lists_crawls=True,
        names_in="stores",
    ),
    Key("meta:stores", "set", "The stores in which workers expire files"),
    # Requests and their rows
    Key("urls:<crawl>", "hash", "The seen set: by id, a waiting request's entry, or a finished one's row number"),
    Key(
        "seen:<crawl>:<number>",
        "hash",
        "A bucket: the same, where the row or the entry is in a file",
        names_in="seen:<crawl>",
    ),
    Key("seen:<crawl>", "hash", "How many buckets there are, and how many ids they have"),
    Key("log:<crawl>", "list", "The newest rows"),
    Key("segments:<crawl>", "sorted set", "The files of older rows, by their first"),
    Key("revised:<crawl>", "hash", "Rows that have changed since they were filed, by number"),
    Key(
        "log_lengths", "sorted set", "Crawls by the rows that Redis has gained since the last filing", lists_crawls=True
    ),
    Key("sent:<crawl>", "set", "The POSTs that are written and not yet committed"),
    Key("awaited:<crawl>", "set", "The waiting requests that someone waits for, and that are committed at once"),
    # Identities
    Key("headers:<crawl>", "hash", "Requests' own headers, by id"),
    Key("credentials:<crawl>", "hash", "What `authorize` was given, by origin"),
    Key(
        "jar:<crawl>:<name>",
        "hash",
        "Cookies and a login, for a domain or an origin",
        expires=True,
        names_in="jars:<crawl>",
    ),
    Key("jars:<crawl>", "sorted set", "The names of its jars, by when they expire", expires=True),
    Key("meta:named_origins:<crawl>", "sorted set", "The origins that the user has given, by when"),
    Key("login:<host>", "string", "What came of `http.login`", expires=True),
    # Queues and the schedule
    Key("ready:<crawl>/<priority>:<host>", "list", "A lane: the ids that can be fetched now"),
    Key("later:<crawl>/<priority>:<host>", "sorted set", "Those of the lane that must wait, by their time"),
    Key("left:<crawl>/<priority>:<host>", "hash", "The ids in the lane's list that have moved to another"),
    Key("tails", "sorted set", "Lanes by how many of their ids could overflow"),
    Key("overflow:<crawl>", "hash", "The files with the tails of its lanes"),
    Key("spilling:<crawl>", "string", "The lock under which one is written", expires=True),
    Key("lanes:<host>", "sorted set", "A host's lanes, by priority and then by when they were last served"),
    Key("parked:<host>", "sorted set", "Its lanes that cannot run, by when they can"),
    Key("hosts:<crawl>", "set", "The hosts on which the crawl may have work"),
    Key("expiring:<host>", "set", "The closed crawls whose URLs wait for the host's turn to end them"),
    Key("host:<host>", "hash", "Its lease, its live wake-up, and the URL that may have killed a worker"),
    Key("backlog", "sorted set", "Hosts by their waiting URLs"),
    Key("due", "sorted set", "Hosts that may be fetched later, by when"),
    Key("runnable", "sorted set", "Hosts that may be fetched now, by their place in the line for slots"),
    Key("flows", "sorted set", "The last place that each crawl has in that line, and the place that is being served"),
    Key("woken", "sorted set", "Hosts by the ETA of their wake-up"),
    Key("woken_uncapped", "sorted set", "The same, for wake-ups that do not count against the partition's cap"),
    Key("resend", "sorted set", "Woken hosts, by when to send the wake-up again"),
    Key("leases", "sorted set", "Hosts in mid-turn, by the end of their lease"),
    Key("group:<name>", "hash", "The lease on a group of hosts", expires=True),
    Key("line:<name>", "sorted set", "The hosts that wait for that group"),
    Key("lines", "sorted set", "Groups by when to call their next host"),
    # What the fleet knows of hosts and URLs
    Key("gate:<host>", "hash", "Its block and its pace", expires=True),
    Key("blocked", "sorted set", "Hosts by the end of their block", expires=True),
    Key("booked", "sorted set", "Hosts whose next start is far ahead", expires=True),
    Key("paced", "sorted set", "Hosts that have a learned pace", expires=True),
    Key("suspended", "sorted set", "Hosts by their next try of robots.txt or DNS", expires=True),
    Key("site:<host>", "hash", "The state of its name, and of each origin's robots.txt", expires=True),
    Key("robots:<origin>", "string", "Its robots.txt, compressed; with a path, another such file", expires=True),
    Key("incidents", "sorted set", "The last 10,000 blocks"),
    Key("meta:host_rules", "hash", "What `set-host` has set"),
    Key("meta:host_rules_revision", "string", "Grows with each change to those"),
    Key("meta:witnesses", "sorted set", "Names that have resolved lately"),
    Key("dead", "hash", "Dead marks, by id"),
    Key("exhausted", "sorted set", "The ids that peers neither send nor get, by until when"),
    Key("quarantine[:<crawl>]", "sorted set", "The ids in the fleet's quarantine, or in a crawl's, by its end"),
    Key("quarantine_info[:<crawl>]", "hash", "Their marks"),
    Key("strikes[:<crawl>]:<id>", "list", "The times of a request's recent fatal failures", expires=True),
    Key("failing", "sorted set", "Ids by the number of those"),
    Key("failing_info", "hash", "Their marks"),
    # The deployment
    Key("meta:workers", "hash", "The live workers, and their settings"),
    Key("meta:last_worker", "string", "The fetch worker that spoke last"),
    Key("meta:handlers", "set", "Every stage after the commit that a worker has had"),
    Key("meta:body_limits", "string", "The values of `http.max_body` that all crawls have caught up with"),
    Key("meta:trouble", "sorted set", "The workers' own recent trouble", expires=True),
    Key("totals", "hash", "Counters that only grow"),
    Key("meta:roots", "hash", "The folders and buckets that files were written to"),
    Key("meta:root_servers", "hash", "The Redis that each was registered with"),
    Key("meta:home", "string", "An embedded state's folder, by which a copy is noticed"),
    Key("meta:inherited", "set", "In a copy, the crawls whose files belong to the original"),
    Key("meta:shared_warcs", "hash", "The WARC files that name no crawl, and the crawls that have records in each"),
    Key("meta:discarded", "sorted set", "Replaced files, by when they may be deleted"),
    Key("meta:bell:<name>", "list", "Prompts for workers' chores", expires=True),
    Key("reply:<call>", "string", "A script's reply, in case the call comes again. Also under `meta:`.", expires=True),
    Key("synced", "string", "A write for replicas to confirm. Also under `meta:`.", expires=True),
    Key("meta:migrating", "string", "The lock of a migration", expires=True),
)


def declared_keys() -> list[Key]:
    return [*KEYS, *(key for feature in registered() for key in feature.keys)]


def crawl_folders() -> list[str]:
    """The folders of the output that hold one subfolder for each crawl."""
    return ["results", "queues", *(folder for feature in registered() for folder in feature.folders)]


def erase_keys(database: Database, crawl_id: str, *, searches: bool = False) -> None:
    """Delete a crawl's keys, and take it out of the indexes. Those that name a host or an id go with its queues.

    A few others expire by themselves, and are found only by a search through all keys.
    """
    pipeline = database.redis.pipeline(transaction=False)
    # Those with `names_in` first, while the keys with their names are still there.
    for key in sorted(declared_keys(), key=lambda key: not key.names_in):
        if not (key.lists_crawls or "<crawl>" in key.pattern):
            continue
        names = _names(database, crawl_id, key)
        while some := list(islice(names, 500)):
            for name in some:
                if key.lists_crawls:
                    (pipeline.hdel if key.type == "hash" else pipeline.zrem)(name, crawl_id)
                else:
                    pipeline.unlink(name)
            pipeline.execute()
    for name in database.redis.scan_iter(database.pattern(f"*:{crawl_id}*"), count=10_000) if searches else ():
        database.redis.unlink(name)


def _names(database: Database, crawl_id: str, key: Key) -> Iterator[str]:
    pattern = key.pattern.replace("[:<crawl>]", ":<crawl>").replace("<crawl>", crawl_id)
    start, has_placeholder, _ = pattern.removeprefix("meta:").partition("<")
    for prefix in [database.meta] if pattern.startswith("meta:") else database.prefixes:
        if not has_placeholder:
            yield prefix + start
        elif key.names_in:
            index = prefix + key.names_in.replace("<crawl>", crawl_id)
            yield from (f"{prefix}{start}{value}" for value in _values_in(database.redis, index))


def _values_in(redis: Any, index: str) -> Iterable[str | int]:
    match redis.type(index):
        case b"hash":
            return range(int(redis.hget(index, "buckets") or 0))
        case b"zset":
            return map(bytes.decode, redis.zrange(index, 0, -1))
    return map(bytes.decode, redis.smembers(index))
