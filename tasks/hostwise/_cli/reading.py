"""Commands that only look."""

import codecs
import sys
from typing import Annotated

import msgspec
import typer
from typer import Argument, Option

from hostwise._api.wording import (
    LIMITS,
    counted,
    observed,
    options_line,
    outlook,
    state_sentence,
    tally_line,
    trouble_line,
)
from hostwise._cli.flags import ONE_REQUEST, AsJson, Common, HostFilter, OutcomeFilter, Stage, command, named
from hostwise._cli.output import (
    halt_lines,
    outcomes_line,
    pause_line,
    report,
    report_all,
    say_text,
    tell,
)
from hostwise._errors import HostwiseError, UsageError
from hostwise._export.service import Format
from hostwise._settings.units import describe_duration

commands = typer.Typer()

_CRAWLS_SHOWN = 20

Limit = Annotated[int, Option(min=1, metavar="N", help="The most rows.")]


@command(commands, "status --name docs")
def status(common: Common, as_json: AsJson = False) -> None:
    """Show a crawl's progress, rate and time left, halted stages, paused hosts and the fleet."""
    with common.service() as service:
        specs = service.latest_first()
        latest = sorted(specs[:_CRAWLS_SHOWN], key=lambda spec: spec.name)
        every = [crawl.status() for crawl in (service.crawls() if as_json else map(service.crawl_of, latest))]
        shown = [service.existing(common.name).status()] if common.name else every
        options = service.existing(shown[0].name).runs.spec().crawl_options() if len(shown) == 1 else None
        paused, paused_count = service.hosts.page(paused=True, limit=10)
        workers, measures = service.state.fleet.roll_call()[0], service.state.fleet.measure()

    lines = [] if shown else ["No crawl yet."]
    for one in shown:
        handling = f", {one.handling:,} for handlers" if one.handling else ""
        watched = f", {one.watched:,} watched" if one.watched else ""
        lines += [f"{state_sentence(one)}: {one.done:,} done, {one.waiting:,} waiting{handling}{watched}."]
        lines += [f"  {line}" for line in (outlook(one), outcomes_line(one), tally_line(one), *halt_lines(one)) if line]
        lines += [f"  {counted(one.failures, 'failure')} can be replayed"] if one.failures else []
    lines += [f"  {options_line(options)}"] if options else []
    if not common.name and len(specs) > len(shown):
        lines += [f"{counted(len(specs) - len(shown), 'earlier crawl')} not shown: give --name or --json."]
    lines += dict.fromkeys(trouble_line(trouble) for one in shown for trouble in one.trouble)
    lines += map(pause_line, paused)
    lines += [f"{paused_count - len(paused):,} more hosts are paused"] if paused_count > len(paused) else []
    lines += [f"{counted(len(workers), 'worker')}; {counted(measures.due_hosts, 'host')} due or being fetched."]

    chosen = next((one for one in shown if len(shown) == 1 or one.name == "default"), None)
    fleet = {
        "crawls": every,
        "paused_hosts": paused,
        "paused_host_count": paused_count,
        "demand": measures.demand,
        "workers": [{"name": worker.name, "stages": worker.stages, "slots": worker.slots} for worker in workers],
    }
    report(as_json, (msgspec.to_builtins(chosen) or {}) | fleet, *lines)


@command(commands, "export --outcome dead,http_error --linked-from --format csv")
def export(
    common: Common,
    format: Annotated[
        Format,
        Option(
            metavar="KIND",
            help="jsonl, csv or parquet: results. files: bodies. markdown: pages' text. wacz: a web archive.",
        ),
    ] = "jsonl",
    to: Annotated[str | None, Option(metavar="PATH", help="A file or a folder. Default: stdout.")] = None,
    outcome: OutcomeFilter = None,
    host: HostFilter = None,
    linked_from: Annotated[bool, Option("--linked-from", help="Add the pages that link to each URL.")] = False,
    items: Annotated[bool, Option("--items", help="Write the handlers' items in place of the results.")] = False,
    gone: Annotated[bool, Option("--gone", help="Also the items of pages that are gone.")] = False,
) -> None:
    """Write results or items as a table, or the pages as files or a web archive."""
    target = to or sys.stdout.buffer
    with common.crawl() as crawl:
        count = crawl.export(
            target, format=format, outcome=outcome, host=host, linked_from=linked_from, items=items, gone=gone
        )
    if to:
        noun = "item" if items else "file" if format in ("files", "markdown") else "result"
        tell(f"Wrote {counted(count, noun)} to {to}.")


@command(commands, "cat https://example.org/about")
def cat(
    url: Annotated[str, Argument(metavar="URL", help=ONE_REQUEST)],
    common: Common,
    rendered: Annotated[bool, Option("--rendered", help="The page's HTML after its scripts had run.")] = False,
    screenshot: Annotated[bool, Option("--screenshot", help="The rendered page's picture, as PNG.")] = False,
) -> None:
    """Print a stored body."""
    if rendered and screenshot:
        raise UsageError("give --rendered or --screenshot, not both")
    with common.crawl() as crawl:
        [request] = named([url])
        if not (rendered or screenshot):
            chunks = crawl.lookup.response(request).chunks()
        elif (made := crawl.rendered(request) if rendered else crawl.screenshot(request)) is not None:
            chunks = iter([made.encode() if isinstance(made, str) else made])
        else:
            what, flags = ("rendered page", "--render") if rendered else ("screenshot", "--render and --screenshot")
            raise HostwiseError(f"no {what} is stored: a crawl makes one with {flags}; `hostwise why` says more")
        if sys.stdout.isatty():
            say_text(codecs.iterdecode(chunks, "utf-8", "replace"))
        else:
            sys.stdout.buffer.writelines(chunks)


@command(commands, "why https://example.org/missing")
def why(
    url: Annotated[str, Argument(metavar="URL", help=ONE_REQUEST)], common: Common, as_json: AsJson = False
) -> None:
    """Tell what happened to a URL, or what it waits for."""
    with common.crawl() as crawl:
        explanation = crawl.why(*named([url]))
    report(as_json, explanation, *explanation.lines)


@command(commands, "changes --json")
def changes(
    common: Common,
    after: Annotated[str | None, Option(metavar="CURSOR", help="Only those after this change.")] = None,
    as_json: AsJson = False,
) -> None:
    """List the changes that watching and refreshing have found, oldest first."""
    with common.crawl() as crawl:
        headings = ("AT", "KIND", "URL", "CURSOR")
        report_all(as_json, crawl.changes(after=after), headings, lambda c: (c.at, c.kind, c.result.url, c.cursor))


@command(commands, "hosts --paused")
def hosts(
    common: Common,
    search: Annotated[str, Argument(metavar="TEXT", help="Part of a name.", show_default=False)] = "",
    paused: Annotated[bool, Option("--paused", help="Only paused hosts.")] = False,
    limit: Limit = 100,
    as_json: AsJson = False,
) -> None:
    """List hosts with their backlog, pace, observed rate and latency, and what limits each."""
    with common.service() as service:
        page, matches = service.hosts.page(search, paused=paused, limit=limit)
    report_all(
        as_json,
        page,
        ("HOST", "BACKLOG", "PACE", "FROM", "OBSERVED", "LIMITED BY", "PAUSED UNTIL", "WHY"),
        lambda h: (
            h.host,
            h.backlog,
            describe_duration(h.pace),
            h.pace_source,
            observed(h),
            h.limited_by and LIMITS[h.limited_by],
            h.paused_until,
            h.pause_reason,
        ),
    )
    if matches > len(page):
        tell(f"{len(page):,} of {matches:,} hosts; --limit shows more.")


@command(commands, "incidents example.org")
def incidents(
    common: Common,
    host: Annotated[str | None, Argument(metavar="HOST", show_default=False)] = None,
    limit: Limit = 100,
    as_json: AsJson = False,
) -> None:
    """List the incidents that blocked hosts, newest first."""
    with common.service() as service:
        found = service.hosts.incidents(host, limit)
    headings = ("HOST", "START", "END", "LEVEL", "FOLDED", "CAUSE")
    report_all(as_json, found, headings, lambda i: (i.host, i.start, i.end, i.level, i.folded, i.cause))


@command(commands, "failures --stage fetch")
def failures(common: Common, stage: Stage = None, as_json: AsJson = False) -> None:
    """List the records that a stage failed on and carried on past."""
    with common.crawl() as crawl:
        found = crawl.failures(stage=stage)
        report_all(as_json, found, ("STAGE", "URL", "AT", "ERROR"), lambda f: (f.stage, f.url, f.at, f.error))
