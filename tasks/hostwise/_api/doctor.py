"""Checks a deployment without changing it. Whatever is wrong becomes a finding that names the fix."""

import json
import re
import socket
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Literal

from redis.exceptions import AuthenticationError, NoPermissionError, ResponseError

from _hostwise_redis.connecting import CONNECT_ERRORS, connect, greeting_of
from _hostwise_redis.database import FORMAT_KEY, FORMAT_VERSION, Database
from _hostwise_redis.urls import hide_password
from hostwise._core.slices import registered
from hostwise._core.state.fleet import Fleet, WorkerRecord
from hostwise._core.state.frontier import CrawlDeleted
from hostwise._core.state.state import State
from hostwise._core.upkeep.stocktaking import missing_files
from hostwise._errors import HostwiseError, StorageError
from hostwise._render.installed import find_chromium
from hostwise._render.sandbox import find_confinement
from hostwise._settings.model import Settings, StageSettings
from hostwise._settings.per_host import PerHost
from hostwise._settings.secrets import Scrubber
from hostwise._settings.sources import with_overrides
from hostwise._tickets.outbox import Outbox
from hostwise._web.robots import agent_token
from hostwise._worker.embedded import EmbeddedServer, find_server, state_folder
from hostwise._worker.joining import users_app

if TYPE_CHECKING:
    from celery import Celery

_OLDEST_REDIS = (6, 2)  # ZRANGE BYSCORE, SMISMEMBER
_NEARLY_FULL = 0.9
_LONGEST_WITHOUT_SWEEP = 20.0
_FILES_SHOWN = 20
_SECOND_LOOK_AFTER = 0.5
_NAMES_SHOWN = 4
_UNSET = "not set"
_STAGE_DEFAULTS = {key: json.dumps(value) for key, value in StageSettings().model_dump().items()}
_LAST_KEYS_OF_A_TABLE = re.compile(r"(\.(http|politeness|backoff))?\.\w+$")


@dataclass(frozen=True, slots=True)
class Finding:
    """One check of `doctor`. `fix` says what to do about a warning or a problem."""

    check: str
    level: Literal["ok", "warning", "problem"]
    message: str
    fix: str | None = None


def examine(settings: Settings, app: "Celery | None" = None) -> list[Finding]:
    """`app` is the user's Celery app, where the settings do not name it."""
    findings = _check_fleet(settings, app) if settings.redis else _check_embedded(settings)
    scrub = Scrubber(settings)
    every = (*findings, *_check_sandbox(settings), *_check_hosts(settings))
    return [replace(finding, message=scrub(finding.message)) for finding in every]


def examine_this_machine(settings: Settings) -> list[Finding]:
    """A container's health: its own workers report and sweep, whatever the rest of the fleet does."""
    state = _read_state(settings.redis, settings) if settings.redis else _Reading([])
    if not state.is_reachable:
        return [replace(finding, message=Scrubber(settings)(finding.message)) for finding in state.findings]
    machine = socket.gethostname()
    if own := [worker for worker in state.workers or () if worker.name.rpartition(":")[0] == machine]:
        return _check_sweeps(own) or [Finding("workers", "ok", f"reporting: {_some([w.name for w in own])}")]
    return [Finding("workers", "problem", f"no worker on {machine} reports", "run `hostwise worker`, or read its log")]


@dataclass(frozen=True, slots=True)
class _Reading:
    findings: list[Finding]
    is_reachable: bool = True
    workers: list[WorkerRecord] | None = None  # None where this release cannot read them
    partitions: int = 0


def _check_embedded(settings: Settings) -> Iterator[Finding]:
    try:
        program = find_server()
        if not state_folder(settings.out).is_dir():
            yield Finding("redis", "ok", f"no Redis is set: a crawl will start {program} for itself")
            return
        with closing(EmbeddedServer(settings.out)) as server:
            state = _read_state(server.url, with_overrides(settings, {"storage": {"shared": True}}))
            yield from state.findings
            # Embedded workers last only as long as their crawl, so having none is normal.
            if state.workers and not server.is_fresh:
                yield _check_broker(with_overrides(settings, {"redis": server.url}), app=None)
                yield from _check_workers(with_overrides(settings, {"partitions": state.partitions}), state.workers)
    except HostwiseError as error:
        yield Finding("redis", "problem", str(error), "install or repair the embedded server, or set `redis`")


def _check_fleet(settings: Settings, app: "Celery | None") -> Iterator[Finding]:
    state = _read_state(str(settings.redis), settings)
    yield from state.findings
    if state.is_reachable or settings.broker or settings.app or app:
        yield _check_broker(settings, app)
    if state.workers is not None:
        yield from _check_workers(with_overrides(settings, {"partitions": state.partitions}), state.workers)


def _read_state(url: str, settings: Settings) -> _Reading:
    try:
        redis, is_cluster = connect(url)
        with closing(redis):
            nodes = {hide_password(url): redis}
            if is_cluster:
                nodes = {node.name: redis.get_redis_connection(node) for node in redis.get_nodes()}
            findings = [finding for name in sorted(nodes) for finding in _check_node(name, nodes[name])]
            findings += [finding for name in sorted(nodes) if is_cluster for finding in _check_slots(name, nodes[name])]
            version, partitions = (int(value or 0) for value in redis.hmget(FORMAT_KEY, "version", "partitions"))
            is_migrating = redis.hexists(FORMAT_KEY, "migrating")
        findings.append(_judge_format(version, partitions, is_migrating, settings))
        workers: list[WorkerRecord] | None = None if version else []
        # Only now: opening a Database would stamp an empty state with our partition count.
        if version and findings[-1].level == "ok":
            with closing(Database(url)) as database:
                workers = Fleet(database).roll_call()[0]
                findings += _check_callbacks(Outbox(database))
                findings += _check_rendering(Fleet(database), workers, settings)
            if not any(finding.check == "cluster" for finding in findings):  # a slot that moves cannot be read
                findings += _check_files(with_overrides(settings, {"redis": url, "partitions": partitions}))
    except Exception as error:
        return _Reading([_unreachable(url, error)], is_reachable=False)
    return _Reading(findings, workers=workers, partitions=partitions or settings.partitions)


def _check_files(settings: Settings) -> Iterator[Finding]:
    with closing((state := State(settings)).database):
        for spec in state.crawls.all():
            try:
                missing = missing_files(state, spec.id)
            except CrawlDeleted:
                continue
            except StorageError as error:
                yield Finding(
                    "files", "warning", f"the files cannot be checked: {error}", "check `out` or `storage.url`"
                )
                return
            if missing:
                shown = ", ".join(missing[:_FILES_SHOWN]) + ", ..." * (len(missing) > _FILES_SHOWN)
                problem = (
                    f"crawl {spec.name} has {len(missing)} missing or cut short in {state.roots.own.location}: {shown}"
                )
                fix = "restore them, or refresh the crawl to fetch lost pages again, and reprocess it for lost items"
                yield Finding("files", "problem", problem, fix)


def _check_callbacks(outbox: Outbox) -> Iterator[Finding]:
    """Workers send a callback within moments, so only one that is there at a second look is stuck."""
    if outbox.unsent_callbacks():
        time.sleep(_SECOND_LOOK_AFTER)
        if count := outbox.unsent_callbacks():
            fix = "if they stay, read the workers' log, and start the workers with -A and your Celery app"
            yield Finding("callbacks", "warning", f"callbacks wait to be sent: {count}", fix)


def _check_rendering(fleet: Fleet, workers: Sequence[WorkerRecord], settings: Settings) -> Iterator[Finding]:
    stage = settings.render_stage
    if stage not in fleet.known_stages():
        return
    try:
        here = f"this machine has {find_chromium(settings.render)}"
    except HostwiseError as error:
        here = f"on this machine, {error}"
    if workers and not any(stage in worker.stages for worker in workers):
        yield Finding("render", "warning", f"no worker renders; {here}", f"run `hostwise worker --stage {stage}`")
    else:
        yield Finding("render", "ok", here)


def _check_sandbox(settings: Settings) -> Iterator[Finding]:
    with suppress(HostwiseError):  # there is no browser
        if warning := find_confinement(settings.render, settings.out).warning:
            fix = "if this machine renders pages, allow user namespaces, and install Chromium and setpriv for all users"
            yield Finding("sandbox", "warning", warning, fix)


def _unreachable(url: str, error: Exception) -> Finding:
    return Finding("redis", "problem", f"cannot use {hide_password(url)}: {error}", _fix_for("redis", error))


def _fix_for(setting: str, error: BaseException) -> str:
    """kombu passes on only the text of the errors beneath it."""
    if "certificate" in str(error).lower():
        return f"use the name on the server's certificate, and add ?ssl_ca_certs=FILE to `{setting}` for a private CA"
    if isinstance(error, AuthenticationError) or "ACCESS_REFUSED" in str(error) or "password" in str(error):
        return f"correct the user and password in `{setting}`"
    return f"start the server, or correct the `{setting}` setting"


def _check_node(name: str, node: Any) -> Iterator[Finding]:
    try:
        findings = _judge_node(node)
    except CONNECT_ERRORS as error:
        yield _unreachable(name, error)
    else:
        yield from (replace(finding, message=f"{name}: {finding.message}") for finding in findings)


def _judge_node(node: Any) -> list[Finding]:
    try:
        info = node.info()
    except NoPermissionError:
        greeting = greeting_of(node)
        message = "this user may not run INFO, so persistence and eviction are unknown"
        unknown = Finding("persistence", "warning", message, "add `+info` to the user's ACL, or check both by hand")
        return [_judge_version({"redis_version": greeting["version"]}), *_judge_role(greeting), unknown]
    try:
        config = node.config_get("save") | node.config_get("appendfsync")
    except ResponseError:
        config = {}  # managed services forbid CONFIG, and INFO tells most of it
    return [_judge_version(info), *_judge_role(info), _judge_persistence(info, config), _judge_memory(info)]


def _judge_role(info: Mapping[str, Any]) -> Iterator[Finding]:
    is_cluster = info.get("cluster_enabled") or info.get("mode") == "cluster"
    if info.get("role") in ("slave", "replica") and not is_cluster:
        yield Finding("redis", "problem", "it is a replica, and takes no writes", "give the primary, or its sentinels")


def _check_slots(name: str, node: Any) -> Iterator[Finding]:
    """A node lists the slots that are leaving or reaching it only in its own line."""
    with suppress(*CONNECT_ERRORS):  # `_check_node` has said so
        for member in node.execute_command("CLUSTER NODES").values():
            for move in member["migrations"]:
                message = f"{name}: slot {move['slot']} is {move['state']}, and work on its keys waits"
                fix = f"let the resharding end; if it was interrupted, run `redis-cli --cluster fix {name}`"
                yield Finding("cluster", "problem", message, fix)


def _judge_version(info: Mapping[str, Any]) -> Finding:
    version = str(info.get("redis_version", "0"))
    if tuple(int(part) for part in version.split(".")[:2]) < _OLDEST_REDIS:
        return Finding("redis", "problem", f"version {version} is too old", "upgrade to Redis 6.2 or later, or Valkey")
    return Finding("redis", "ok", f"version {version}")


def _judge_persistence(info: Mapping[str, Any], config: Mapping[str, str]) -> Finding:
    fix = "set `appendonly yes` and `appendfsync everysec` in redis.conf"
    if "err" in (info.get("aof_last_write_status"), info.get("rdb_last_bgsave_status")):
        return Finding("persistence", "problem", "the last write to disk failed", "free its disk, and read its log")
    if info.get("aof_enabled"):
        if config.get("appendfsync") == "no":
            return Finding("persistence", "warning", "the append-only file is never synced", fix)
        return Finding("persistence", "ok", "the append-only file is on")
    if "save" not in config:
        return Finding("persistence", "warning", "no append-only file, and CONFIG is forbidden: snapshots unknown", fix)
    if config["save"]:
        return Finding("persistence", "warning", "snapshots only: a crash loses all since the last one", fix)
    return Finding("persistence", "problem", "nothing is saved: a restart loses every crawl", fix)


def _judge_memory(info: Mapping[str, Any]) -> Finding:
    policy, limit = info.get("maxmemory_policy", "unknown"), info.get("maxmemory", 0)
    if policy != "noeviction":
        message = f"under the policy {policy}, URLs and blocks can vanish once `maxmemory` is reached"
        fix = "set `maxmemory-policy noeviction` in redis.conf"
        return Finding("eviction", "problem" if limit else "warning", message, fix)
    if limit and (share := info["used_memory"] / limit) > _NEARLY_FULL:
        fix = "raise `maxmemory`, or run `hostwise compact` or `hostwise delete` on finished crawls"
        return Finding("eviction", "problem" if share >= 1 else "warning", f"{share:.0%} of maxmemory is in use", fix)
    return Finding("eviction", "ok", "nothing is evicted")


def _judge_format(version: int, partitions: int, is_migrating: bool, settings: Settings) -> Finding:
    if not version:
        return Finding("format", "ok", f"the state is empty; its first use fixes {settings.partitions} partitions")
    if version > FORMAT_VERSION:
        message = f"the state has format version {version}, and this release reads only up to {FORMAT_VERSION}"
        return Finding("format", "problem", message, "upgrade hostwise")
    if partitions != settings.partitions and "partitions" in settings.model_fields_set:
        message = f"the state has {partitions} partitions, but the setting is {settings.partitions}"
        return Finding("format", "problem", message, f"set partitions = {partitions}")
    if version < FORMAT_VERSION or is_migrating:
        fix = "stop the workers of the older release; the next command that opens the state migrates it"
        return Finding("format", "warning", f"the state is not yet in format {FORMAT_VERSION}", fix)
    return Finding("format", "ok", f"version {version}, {partitions} partitions")


def _check_broker(settings: Settings, app: "Celery | None") -> Finding:
    from hostwise._worker.sending import check_broker

    try:
        return Finding("broker", "ok", f"{check_broker(settings, app or users_app(settings))} answers")
    except HostwiseError as error:
        fix = _fix_for("broker", error.__cause__) if error.__cause__ else "set a single Redis or RabbitMQ as the broker"
        return Finding("broker", "problem", str(error), fix)


def _check_workers(settings: Settings, workers: Sequence[WorkerRecord]) -> Iterator[Finding]:
    if not workers:
        yield Finding("workers", "problem", "no worker is running", "run `hostwise worker`")
        return
    served = {queue for worker in workers for queue in worker.queues}
    gaps = [
        Finding("workers", "problem", f"no worker serves {what}: {_some(missing)}", f"run `hostwise worker {flag}`")
        for what, queues, flag in (
            ("these fetch partitions", settings.queues_of("fetch"), "--stage fetch"),
            *(("the named queue", [queue], f"--queue {queue}") for queue in settings.named_queues()),
            *((f"the handler {name}", settings.queues_of(name), f"--stage {name}") for name in settings.handlers),
        )
        if (missing := [queue for queue in queues if queue not in served])
    ]
    # A worker may send work to a handler or a queue that the settings on this machine do not have.
    for name in sorted({name for worker in workers for name in worker.handlers}.difference(settings.handlers)):
        if not any(name in worker.stages for worker in workers):
            fix = f"run `hostwise worker --stage {name}` with the workers' settings"
            gaps.append(Finding("workers", "problem", f"no worker serves the handler {name}", fix))
    for queue in sorted({q for w in workers for q in _queues_named_by(w)}.difference(served, settings.named_queues())):
        fix = f"run `hostwise worker --queue {queue}` with the workers' settings"
        gaps.append(Finding("workers", "problem", f"no worker serves the named queue: {queue}", fix))
    yield from gaps or [Finding("workers", "ok", f"{len(workers)} running, and every queue is served")]
    yield from _check_sweeps(workers)
    yield from _compare(workers)


def _check_sweeps(workers: Sequence[WorkerRecord]) -> list[Finding]:
    fix = "read its log, and check that it can reach the broker and write to Redis"
    return [
        Finding("sweep", "problem", f"{worker.name} has finished no sweep for {worker.unswept_for:.0f} s", fix)
        for worker in workers
        if worker.unswept_for > _LONGEST_WITHOUT_SWEEP
    ]


def _queues_named_by(worker: WorkerRecord) -> list[str]:
    values = (value for key, value in worker.settings.items() if key.startswith("hosts.") and key.endswith(".queue"))
    return [value.strip('"') for value in values if value != "null"]


def _compare(workers: Sequence[WorkerRecord]) -> Iterator[Finding]:
    differences = {}
    if len({worker.version for worker in workers}) > 1:
        message = f"workers run different releases: {_by_value({w.name: w.version for w in workers})}"
        differences["release"] = Finding("settings", "warning", message, "finish the upgrade")
    # How much a machine takes on is its own business.
    for key in sorted({key for worker in workers for key in worker.settings if not key.endswith(".concurrency")}):
        absent = _STAGE_DEFAULTS.get(key.rpartition(".")[2], _UNSET) if key.startswith("stage.") else _UNSET
        values = {worker.name: worker.settings.get(key, absent) for worker in workers}
        if len(set(values.values())) == 1:
            continue
        if _UNSET in values.values() and key.startswith(("hosts.", "policy.")):
            # A table lists all its keys. One finding for the table says as much as thirty.
            key = _LAST_KEYS_OF_A_TABLE.sub("", key)
            values = {name: _UNSET if value == _UNSET else "set" for name, value in values.items()}
        fix = "give every worker the same settings, and restart those that differ"
        differences[key] = Finding("settings", "problem", f"{key} differs: {_by_value(values)}", fix)
    yield from differences.values() or [Finding("settings", "ok", "the workers agree")]


def _check_hosts(settings: Settings) -> list[Finding]:
    try:
        for feature in registered():
            feature.check(settings)
        warnings = PerHost(settings).check()
    except HostwiseError as error:
        return [Finding("settings", "problem", str(error), "correct that setting")]
    findings = [
        Finding("backoff", "warning", warning, "remove that setting to use its default") for warning in warnings
    ]
    findings = findings or [Finding("backoff", "ok", "signals block hosts, and blocks grow")]
    return [*findings, _judge_token(agent_token(settings.robots.token or settings.http.user_agent))]


def _judge_token(token: str) -> Finding:
    if token.lower() in ("mozilla", "opera"):
        message = "the user agent names no bot, so sites cannot address us in robots.txt"
        return Finding("robots", "warning", message, "set `robots.token`")
    return Finding("robots", "ok", f"robots.txt knows us as {token}")


def _by_value(values: Mapping[str, str]) -> str:
    names = defaultdict(list)
    for name, value in sorted(values.items()):
        names[value].append(name)
    return "; ".join(f"{value} on {_some(holders)}" for value, holders in names.items())


def _some(names: Sequence[str]) -> str:
    more = len(names) - _NAMES_SHOWN
    return ", ".join(names[:_NAMES_SHOWN]) + (f" and {more} more" if more > 0 else "")
