"""An operator's commands that change something."""

from typing import Annotated

import typer
from typer import Argument, Option

from hostwise._api.hosts import BLOCK_REASON
from hostwise._api.marks import QUARANTINE_REASON
from hostwise._api.retrying import RetrySelection
from hostwise._api.wording import counted, host_rule, pauses_sentence, rules_sentence
from hostwise._cli.flags import ONE_REQUEST, AsJson, Common, HostFilter, OutcomeFilter, Stage, command, named
from hostwise._cli.output import pause_line, report, report_all, request_cell
from hostwise._errors import UsageError
from hostwise._model.reports import clock_time

commands = typer.Typer()
dead = typer.Typer(help="URLs that crawls pass over, because they were gone.", no_args_is_help=True)
quarantine = typer.Typer(help="URLs that failed too often, and are left alone for a while.", no_args_is_help=True)
commands.add_typer(dead, name="dead")
commands.add_typer(quarantine, name="quarantine")

HostName = Annotated[str, Argument(metavar="HOST", show_default=False)]
Urls = Annotated[list[str], Argument(metavar="URL", help=ONE_REQUEST, show_default=False)]
OptionalUrls = Annotated[list[str] | None, Argument(metavar="URL", help=ONE_REQUEST, show_default=False)]


@command(commands, "block example.org --for 2h --reason 'the owner asked'")
def block(
    host: HostName,
    duration: Annotated[str, Option("--for", metavar="T", help="Such as 2h.")],
    common: Common,
    reason: Annotated[str, Option(metavar="TEXT")] = BLOCK_REASON,
    as_json: AsJson = False,
) -> None:
    """Keep the whole fleet off a host."""
    with common.service(create=True) as service:
        blocked = service.hosts.block(host, duration, reason)
    report(as_json, blocked, pauses_sentence(blocked) if len(blocked.pauses) > 1 else pause_line(blocked))


@command(commands, "unblock example.org")
def unblock(host: HostName, common: Common, as_json: AsJson = False) -> None:
    """End a host's block, and forget the level and the pace that the incident taught."""
    with common.service() as service:
        freed = service.hosts.unblock(host)
    report(as_json, freed, pause_line(freed) if freed.paused_until else f"{freed.host} may be fetched now")


@command(commands, "set-host '*.example.org' --delay 2s", name="set-host")
def set_host(
    common: Common,
    pattern: Annotated[
        str | None,
        Argument(metavar="PATTERN", help="A host or a glob. Without one, list the rules.", show_default=False),
    ] = None,
    delay: Annotated[str | None, Option(metavar="T", help="The least time between requests.")] = None,
    connections: Annotated[int | None, Option(metavar="N", help="The most requests at once.")] = None,
    forget_pace: Annotated[bool, Option("--forget-pace", help="Forget the pace that was learned.")] = False,
    clear: Annotated[bool, Option("--clear", help="Drop what was set for this pattern before.")] = False,
    as_json: AsJson = False,
) -> None:
    """Change a host's delay and connections on the running fleet."""
    if pattern is None and (delay is not None or connections is not None or forget_pace or clear):
        raise UsageError("say which host, or a pattern such as '*.example.org'")
    with common.service(create=pattern is not None) as service:
        if pattern is None:
            report_all(as_json, service.hosts.rules(), ("PATTERN", "SET"), lambda r: (r.pattern, host_rule(r)))
            return
        rule = service.hosts.set(pattern, delay=delay, connections=connections, forget_pace=forget_pace, clear=clear)
        rules = service.hosts.rules_for(rule.pattern)
    report(as_json, rule, rules_sentence(rule.pattern, rules, forgot_pace=forget_pace))


@command(commands, "robots example.org --forget")
def robots(
    host: HostName,
    common: Common,
    forget: Annotated[bool, Option("--forget", help="Read it again before the next request.")] = False,
    as_json: AsJson = False,
) -> None:
    """Show the copy of a host's robots.txt that the fleet goes by."""
    with common.service() as service:
        if forget:
            service.hosts.forget_robots(host)
        copies = service.hosts.robots(host)
    lines = []
    for copy in copies:
        until = f"in use until {clock_time(copy.until)}" if copy.until else "to be read again before the next request"
        lines += [f"{copy.origin}: {copy.verdict}. Asked for at {clock_time(copy.read_at)}, and {until}."]
        lines += [f"  {line.expandtabs()}" for line in (copy.text or "").splitlines() if not forget]
    report(as_json, copies, *(lines or [f"The fleet has no copy of the robots.txt of {host}."]))


@command(commands, "pause --name docs")
def pause(common: Common, as_json: AsJson = False) -> None:
    """Start no more requests or handler runs for a crawl."""
    with common.crawl() as crawl:
        crawl.pause()
        report(as_json, crawl.status(), f"Crawl {crawl.name} is paused.")


@command(commands, "cancel --name docs")
def cancel(common: Common, as_json: AsJson = False) -> None:
    """End a crawl's waiting URLs as expired."""
    with common.crawl() as crawl:
        crawl.cancel()
        report(as_json, crawl.status(), f"Crawl {crawl.name} is cancelled.")


@command(commands, "delete --name docs")
def delete(
    common: Common,
    erase: Annotated[bool, Option("--erase", help="Remove its WARC files and its tickets too.")] = False,
    as_json: AsJson = False,
) -> None:
    """Forget a crawl, its results and its items. Its WARC files stay, unless you erase it."""
    with common.crawl() as crawl:
        shared = crawl.delete(erase=erase)
    lines = [f"Crawl {crawl.name} is {'erased' if erase else 'deleted'}."]
    if shared:
        lines += ["These WARC files stay until the other crawls that have records in them are erased:", *shared]
    report(as_json, {"deleted": crawl.name} | ({"shared_files": shared} if erase else {}), *lines)


@command(commands, "retry --outcome gave_up --host example.org")
def retry(
    common: Common,
    urls: OptionalUrls = None,
    outcome: OutcomeFilter = None,
    host: HostFilter = None,
    as_json: AsJson = False,
) -> None:
    """Queue finished URLs again, by outcome, host or URL."""
    with common.crawl() as crawl:
        count = crawl.runs.requeue(selection := RetrySelection.of(crawl, urls=named(urls), outcome=outcome, host=host))
    lines = [f"Queued {counted(count, 'URL')} again, for a worker or the next `crawl`."]
    if selection.quarantined:
        lines.append(f"{selection.about_quarantine()}: see `hostwise quarantine remove`.")
    report(as_json, selection.fields(count), *lines)


@command(commands, "unwatch https://example.org/prices")
def unwatch(urls: Urls, common: Common, as_json: AsJson = False) -> None:
    """Stop visiting watched URLs. Their results stay."""
    with common.crawl() as crawl:
        count = crawl.unwatch(named(urls))
    report(as_json, {"unwatched": count}, f"Stopped watching {counted(count, 'URL')}.")


@command(commands, "replay --stage fetch")
def replay(common: Common, stage: Stage = None, as_json: AsJson = False) -> None:
    """Give failed records to their stage again."""
    with common.crawl() as crawl:
        count = crawl.replay(stage=stage)
    report(as_json, {"replayed": count}, f"Queued {counted(count, 'failure')} again.")


@command(commands, "compact --name docs")
def compact(common: Common, as_json: AsJson = False) -> None:
    """Drop what is older than the crawl's --keep, merge small files, and move its results from Redis to files."""
    with common.crawl() as crawl:
        count = crawl.compact()
    report(as_json, {"moved": count}, f"Moved {counted(count, 'result')} to files.")


@command(dead, "dead list --host example.org", name="list")
def list_dead(common: Common, host: HostFilter = None, as_json: AsJson = False) -> None:
    """List dead URLs. Status -1 stands for DNS failure."""
    with common.service() as service:
        headings = ("URL", "STATUS", "SINCE", "WHY")
        report_all(
            as_json,
            service.marks.dead(host),
            headings,
            lambda mark: (request_cell(mark), mark.status, mark.since, mark.reason),
        )


@command(dead, "dead forget https://example.org/back")
def forget(common: Common, urls: OptionalUrls = None, host: HostFilter = None, as_json: AsJson = False) -> None:
    """Clear the dead marks of URLs, or of a whole host."""
    if not (urls or host):
        raise UsageError("say what to forget: URLs, or --host")
    with common.service() as service:
        count = service.marks.forget_dead(named(urls), host)
    report(as_json, {"forgotten": count}, f"Cleared {counted(count, 'mark')}.")


@command(quarantine, "quarantine list", name="list")
def list_quarantined(common: Common, host: HostFilter = None, as_json: AsJson = False) -> None:
    """List the URLs in quarantine."""
    with common.service() as service:
        found = service.marks.quarantined(host)
        report_all(as_json, found, ("URL", "UNTIL", "WHY"), lambda mark: (request_cell(mark), mark.until, mark.reason))


@command(quarantine, "quarantine add https://example.org/huge --for 7d")
def add(
    urls: Urls,
    common: Common,
    duration: Annotated[str | None, Option("--for", metavar="T", help="Default: quarantine.ttl.")] = None,
    reason: Annotated[str, Option(metavar="TEXT")] = QUARANTINE_REASON,
    as_json: AsJson = False,
) -> None:
    """Put URLs in quarantine."""
    with common.service(create=True) as service:
        count = service.marks.quarantine(named(urls), duration, reason)
    report(as_json, {"added": count}, f"Put {counted(count, 'URL')} in quarantine.")


@command(quarantine, "quarantine remove https://example.org/huge")
def remove(urls: Urls, common: Common, as_json: AsJson = False) -> None:
    """Release URLs from quarantine."""
    with common.service() as service:
        count = service.marks.release(named(urls))
    report(as_json, {"released": count}, f"Released {counted(count, 'URL')}.")
