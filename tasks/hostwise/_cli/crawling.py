"""Commands that put work in and run it."""

import contextlib
import dataclasses
import os
import signal
from collections import deque
from collections.abc import Callable, Iterator
from typing import Annotated

import typer
from typer import Option

from hostwise._api import last_runs
from hostwise._api.arguments import checked_options, optional_seconds, seconds_of
from hostwise._api.crawl import Crawl
from hostwise._api.service import DEFAULT_CRAWL, LOCAL_GRACE, Service
from hostwise._api.wording import changes_line, counted, receipt_line, state_sentence
from hostwise._cli.flags import AsJson, Common, Options, PolitenessFlags, Seeds, Stage, command
from hostwise._cli.output import rejection_lines, report, tell
from hostwise._cli.running import print_changes, run_to_end
from hostwise._console.address import with_token
from hostwise._core.upkeep import stocktaking
from hostwise._errors import UsageError
from hostwise._model.reports import receipt_fields
from hostwise._permissions import make_private_folders
from hostwise._settings.model import Settings
from hostwise._worker.deployment import Deployment
from hostwise._worker.embedded import state_folder
from hostwise._worker.supervisor import Program
from hostwise._worker.workers import preflight, worker_programs

commands = typer.Typer()

Processes = Annotated[int, Option("--processes", min=0, max=256, metavar="N", help="Fetch workers to run here.")]
WithFlower = Annotated[bool, Option("--flower", help="Serve Flower while the crawl runs.")]


@dataclasses.dataclass(frozen=True)
class Run:
    time_limit: Annotated[str | None, Option(metavar="T", help="Then end what is left as expired.")] = None
    max_wait: Annotated[str, Option(metavar="T", help="Exit with 3 if all work is further away.")] = "10m"
    processes: Processes = 1
    refresh: Annotated[bool, Option("--refresh", help="Fetch the crawl's URLs again, with validators.")] = False
    older_than: Annotated[str | None, Option(metavar="T", help="Refresh only what was fetched longer ago.")] = None
    flower: WithFlower = False


@command(commands, "crawl https://example.org/ --depth 2 --delay 2s", "crawl --from urls.csv --out pages/")
def crawl(seeds: Seeds, run: Run, options: Options, politeness: PolitenessFlags, common: Common) -> None:
    """Crawl to the end, with workers on this machine. The same command again resumes."""
    _run(seeds, run, options, politeness.added_to(common), is_new_run=True)


def _run(seeds: Seeds, run: Run, options: Options, common: Common, *, is_new_run: bool) -> None:
    max_wait = seconds_of(run.max_wait, "--max-wait")
    time_limit = optional_seconds(run.time_limit, "--time-limit")
    if (older_than := optional_seconds(run.older_than, "--older-than")) is not None and not run.refresh:
        raise UsageError("--older-than goes with --refresh")
    entries = seeds.entries()
    with _opened(bool(seeds), run, options, common) as (service, current, start_workers):
        if not seeds and (warning := current.runs.warning_if_empty()):
            tell(f"warning: {warning}")
        if run.refresh:
            current.runs.reopen()
            tell(f"Refreshing {counted(current.runs.refresh(older_than=older_than), 'URL')}.")
        if is_new_run:
            current.runs.begin()
        stocktaking.check_folder(service.state)
        if seeds:
            receipt = current.runs.take_in(entries)
            tell(*rejection_lines(receipt), f"Enqueued: {receipt_line(receipt)}.")
            if not (status := current.status()).done and not status.waiting:
                problem = "every URL was rejected" if receipt.rejected else "the input holds no URL"
                raise UsageError(f"nothing to crawl: {problem}")
        if time_limit is not None:
            current.runs.limit_time(time_limit)
        if (status := current.status()).state in ("running", "paused") or status.watched:
            start_workers()
        make_private_folders(service.deployment.out)
        raise typer.Exit(run_to_end(service, current, max_wait))


@command(commands, "watch https://example.org/prices --every 15m", "watch --from feeds.txt --every 5m..7d")
def watch(
    seeds: Seeds,
    options: Options,
    politeness: PolitenessFlags,
    common: Common,
    every: Annotated[
        str | None, Option(metavar="T", help="Such as 15m; or 5m..7d, to follow how often each page changes.")
    ] = None,
    processes: Processes = 1,
    flower: WithFlower = False,
) -> None:
    """Visit URLs again and again, and print each change, until SIGTERM or Ctrl-C. Without URLs, it goes on."""
    from hostwise._watch import watchlist

    if bool(seeds) != (every is not None):
        raise UsageError("give both URLs and --every, or neither to go on watching")
    interval, entries = None if every is None else watchlist.interval_of(every), seeds.entries()
    run, common = Run(processes=processes, flower=flower), politeness.added_to(common)
    with _opened(bool(seeds), run, options, common) as (service, current, start_workers):
        cursor = next((last.cursor for last in deque(current.changes(), maxlen=1)), None)
        current.runs.begin()
        if interval:
            receipt = watchlist.watch(service.state, service.deployment.settings, current.id, entries, interval)
            tell(*rejection_lines(receipt), f"Added: {receipt_line(receipt)}.")
        if not (watched := current.status().watched):
            raise UsageError("nothing to watch: give URLs and --every")
        start_workers()
        tell(f"Watching {counted(watched, 'URL')}. Ctrl-C stops.")
        raise typer.Exit(print_changes(service, current, cursor))


@contextlib.contextmanager
def _opened(
    has_seeds: bool, run: Run, options: Options, common: Common
) -> Iterator[tuple[Service, Crawl, Callable[[], None]]]:
    """The crawl that this process will run, and the function that starts its workers."""
    settings, name = common.settings(), common.name or DEFAULT_CRAWL
    given = checked_options(name, {"recheck": run.refresh} | options.given())
    _warn(settings)
    if not run.processes:
        common.warn_of_workers_settings()
    flower = [Program("Flower", "hostwise._console.main")] if run.flower else []
    if flower:
        settings, link = with_token(settings)
        tell(f"Flower: {link}")
    if not has_seeds and settings.redis is None and not state_folder(settings.out).is_dir():
        raise UsageError("nothing to crawl: give URLs, --from FILE or --sitemap URL")

    def start_workers() -> None:
        has_audience = run.flower or deployment.server is None
        programs = worker_programs(deployment.settings, processes=run.processes, events=has_audience)
        deployment.supervise([*programs, *flower], logs_to_file=True, grace=LOCAL_GRACE)

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    deployment = Deployment(settings, create=True)
    with Service(deployment, starts_workers=run.processes > 0) as service, contextlib.ExitStack() as stack:
        if deployment.server:
            stack.enter_context(deployment.server.sole_crawl())
        if not has_seeds:
            name = service.existing(common.name).name
        stored = service.state.crawls.find(name)
        if run.processes and ((stored.options if stored else {}) | given).get("render", "never") != "never":
            from hostwise._render.installed import find_chromium

            find_chromium(settings.render)
        current = service.open(name, given, renew=True)
        if deployment.server:
            _remember(deployment, dataclasses.replace(common, name=name), run)
        yield service, current, start_workers


@command(
    commands,
    "enqueue --from urls.csv --name shops --redis redis://localhost:6379/0",
    'enqueue \'{"url": "https://example.org/search", "method": "POST", "json": {"q": "tea"}}\'',
)
def enqueue(seeds: Seeds, options: Options, common: Common, as_json: AsJson = False) -> None:
    """Add URLs to a crawl, and return."""
    if not seeds:
        raise UsageError("nothing to enqueue: give URLs, --from FILE or --sitemap URL")
    name = common.name or DEFAULT_CRAWL
    given, entries = checked_options(name, options.given()), seeds.entries()
    with common.service(create=True) as service:
        if changes := service.changes_to(name, given):
            tell(changes_line(name, changes))
        receipt = service.crawl(name, given).runs.take_in(entries)
    report(as_json, receipt_fields(receipt), *rejection_lines(receipt), receipt_line(receipt))


@command(commands, "resume --skip")
def resume(
    politeness: PolitenessFlags,
    common: Common,
    skip: Annotated[bool, Option("--skip", help="Move the records that hold up a stage to the failures.")] = False,
    stage: Stage = None,
    as_json: AsJson = False,
) -> None:
    """Go on after a pause, a halt or a cancellation. An embedded crawl that had stopped runs to its end."""
    common = politeness.added_to(common)
    with Service(Deployment(common.settings(), create=False)) as service:
        (current := service.existing(common.name)).resume(skip=skip, stage=stage)
        status, last_run = current.status(), None if as_json else _stopped_run(service, common, current.name)
    if last_run is None:
        common.warn_of_workers_settings()
        report(as_json, status, f"{state_sentence(status)}.")
    else:
        _run(Seeds(), last_run[1], Options(), last_run[0], is_new_run=not status.is_cancelled)


@command(commands, "reprocess --stage shop")
def reprocess(common: Common, stage: Stage = None, as_json: AsJson = False) -> None:
    """Run handlers over the stored pages again, and replace their items. A stopped embedded crawl runs to its end."""
    with Service(Deployment(common.settings(), create=False)) as service:
        count = (current := service.existing(common.name)).reprocess(stage)
        last_run = None if as_json else _stopped_run(service, common, current.name)
    report(as_json, {"queued": count}, f"Queued {counted(count, 'page')} for handlers.")
    if last_run:
        _run(Seeds(), last_run[1], Options(), last_run[0], is_new_run=False)


@command(commands, "worker --redis redis://localhost:6379/0 --processes 4")
def worker(
    politeness: PolitenessFlags,
    common: Common,
    autoscale: Annotated[str | None, Option(metavar="MAX,MIN", help="Slots of each fetch worker.")] = None,
    processes: Processes = 1,
    stages: Annotated[
        list[str] | None,
        Option("--stage", metavar="NAME", help="fetch, a handler, or celery for your app's own worker."),
    ] = None,
    queues: Annotated[list[str] | None, Option("--queue", metavar="GLOB", help="Serve only these queues.")] = None,
    celery: Annotated[str | None, Option(metavar="ARGS", help="For your app's own worker: '-Q mail -c 4'.")] = None,
) -> None:
    """Run this machine's workers until SIGTERM or Ctrl-C. SIGHUP reloads settings and handlers."""
    from hostwise._worker.machine import WorkerFlags, run_workers

    limits = _autoscale_limits(autoscale) if autoscale else None
    overrides = politeness.added_to(common).overrides()
    if stages:
        _warn_of_sandbox(common.settings(), stages)
    run_workers(WorkerFlags(common.config, overrides, processes, stages or (), queues or (), limits, celery))


def _warn(settings: Settings) -> None:
    tell(*(f"warning: {warning}" for warning in preflight(settings)))


def _warn_of_sandbox(settings: Settings, stages: list[str]) -> None:
    """For a render worker that is asked for. One that starts on demand warns then."""
    if settings.render_stage not in stages:
        return
    from hostwise._render.sandbox import find_confinement

    if warning := find_confinement(settings.render, settings.out).warning:
        tell(f"warning: {warning}")


def _autoscale_limits(text: str) -> tuple[int, int]:
    most, _, fewest = (part.strip() for part in text.partition(","))
    if not (most.isdecimal() and (fewest or "1").isdecimal() and max(1, int(fewest or 1)) <= int(most) <= 20_000):
        raise UsageError(f"bad --autoscale {text}: expected MAX,MIN, like 1000,2, with MAX from 1 to 20000")
    return int(most), max(1, int(fewest or 1))


def _remember(deployment: Deployment, common: Common, run: Run) -> None:
    """So that `resume` runs under the same flags. Only the owner can enter the state folder."""
    flags = dataclasses.asdict(common) | {"config": common.config and os.path.abspath(common.config)}
    record = {"common": flags, "folder": os.getcwd(), "max_wait": run.max_wait, "processes": run.processes}
    last_runs.remember(state_folder(deployment.out), record)


def _stopped_run(service: Service, given: Common, name: str) -> tuple[Common, Run] | None:
    """If nothing runs on an embedded state: the flags of the crawl's last run, with those given now on top."""
    deployment = service.deployment
    if deployment.server is None or deployment.server.has_running_crawl() or service.state.fleet.roll_call()[0]:
        return None
    config = given.config and os.path.abspath(given.config)
    if (record := last_runs.find(deployment.server.folder, name)) is None:
        return None
    try:
        os.chdir(record["folder"])
    except OSError:
        return None
    last = Common(**record["common"])
    common = Common(
        out=str(deployment.out),
        name=name,
        config=config or last.config,
        assignments=[*(last.assignments or ()), *(given.assignments or ())],
        allow_private=last.allow_private or given.allow_private,
        app=given.app or last.app,
    )
    return common, Run(max_wait=record["max_wait"], processes=record["processes"])
