"""An operator's commands that change something."""

from typing import Annotated

import typer
from typer import Argument, Option

from hostwise._cli.flags import AsJson, Common, HostFilter, OutcomeFilter, Stage, command
from hostwise._cli.output import counted, pause_line, report, report_all
from hostwise._errors import UsageError

commands = typer.Typer()
dead = typer.Typer(help="URLs that no crawl fetches again.", no_args_is_help=True)
quarantine = typer.Typer(help="URLs that failed too often, and are left alone for a while.", no_args_is_help=True)
commands.add_typer(dead, name="dead")
commands.add_typer(quarantine, name="quarantine")

HostName = Annotated[str, Argument(metavar="HOST", show_default=False)]
Urls = Annotated[list[str], Argument(metavar="URL", show_default=False)]
OptionalUrls = Annotated[list[str] | None, Argument(metavar="URL", show_default=False)]


@command(commands)
def block(
    host: HostName,
    duration: Annotated[str, Option("--for", metavar="T", help="Such as 2h.")],
    common: Common,
    reason: Annotated[str, Option(metavar="TEXT")] = "blocked by an operator",
    as_json: AsJson = False,
) -> None:
    """Keep the whole fleet off a host."""
    with common.crawler(create=True) as crawler:
        blocked = crawler.block(host, duration, reason=reason)
    report(as_json, blocked, pause_line(blocked))


@command(commands)
def unblock(host: HostName, common: Common, as_json: AsJson = False) -> None:
    """End a host's block, and forgive its level."""
    with common.crawler() as crawler:
        freed = crawler.unblock(host)
    report(as_json, freed, pause_line(freed) if freed.paused_until else f"{freed.host} may be fetched now")


@command(commands)
def pause(common: Common, as_json: AsJson = False) -> None:
    """Start no more requests or handler runs for a crawl."""
    with common.crawl() as crawl:
        crawl.pause()
        report(as_json, crawl.status(), f"Crawl {crawl.name} is paused.")


@command(commands)
def cancel(common: Common, as_json: AsJson = False) -> None:
    """End a crawl's waiting URLs as expired."""
    with common.crawl() as crawl:
        crawl.cancel()
        report(as_json, crawl.status(), f"Crawl {crawl.name} is cancelled.")


@command(commands)
def delete(common: Common, as_json: AsJson = False) -> None:
    """Forget a crawl and its results. Its WARC files stay."""
    with common.crawl() as crawl:
        crawl.delete()
    report(as_json, {"deleted": crawl.name}, f"Crawl {crawl.name} is deleted.")


@command(commands)
def retry(
    common: Common,
    urls: OptionalUrls = None,
    outcome: OutcomeFilter = None,
    host: HostFilter = None,
    as_json: AsJson = False,
) -> None:
    """Queue finished URLs again, by outcome, host or URL."""
    with common.crawl() as crawl:
        count = crawl.retry(outcome=outcome, host=host, urls=urls or ())
    report(as_json, {"queued": count}, f"Queued {counted(count, 'URL')} again, for a worker or the next `crawl`.")


@command(commands)
def replay(common: Common, stage: Stage = None, as_json: AsJson = False) -> None:
    """Give failed records to their stage again."""
    with common.crawl() as crawl:
        count = crawl.replay(stage=stage)
    report(as_json, {"replayed": count}, f"Queued {counted(count, 'failure')} again.")


@command(commands)
def compact(common: Common, as_json: AsJson = False) -> None:
    """Move a crawl's finished results from Redis to files."""
    with common.crawl() as crawl:
        count = crawl.compact()
    report(as_json, {"moved": count}, f"Moved {counted(count, 'result')} to files.")


@command(dead, "list")
def list_dead(common: Common, host: HostFilter = None, as_json: AsJson = False) -> None:
    """List dead URLs. Status -1 stands for DNS failure."""
    with common.crawler() as crawler:
        headings = ("URL", "STATUS", "SINCE", "WHY")
        report_all(as_json, crawler.dead(host), headings, lambda mark: (mark.url, mark.status, mark.since, mark.reason))


@command(dead)
def forget(common: Common, urls: OptionalUrls = None, host: HostFilter = None, as_json: AsJson = False) -> None:
    """Clear the dead marks of URLs, or of a whole host."""
    if not (urls or host):
        raise UsageError("say what to forget: URLs, or --host")
    with common.crawler() as crawler:
        count = crawler.forget_dead(urls or (), host=host)
    report(as_json, {"forgotten": count}, f"Cleared {counted(count, 'mark')}.")


@command(quarantine, "list")
def list_quarantined(common: Common, host: HostFilter = None, as_json: AsJson = False) -> None:
    """List the URLs in quarantine."""
    with common.crawler() as crawler:
        found = crawler.quarantined(host)
        report_all(as_json, found, ("URL", "UNTIL", "WHY"), lambda mark: (mark.url, mark.until, mark.reason))


@command(quarantine)
def add(
    urls: Urls,
    common: Common,
    duration: Annotated[str | None, Option("--for", metavar="T", help="Default: quarantine.ttl.")] = None,
    reason: Annotated[str, Option(metavar="TEXT")] = "added by an operator",
    as_json: AsJson = False,
) -> None:
    """Put URLs in quarantine."""
    with common.crawler(create=True) as crawler:
        count = crawler.quarantine(urls, duration, reason=reason)
    report(as_json, {"added": count}, f"Put {counted(count, 'URL')} in quarantine.")


@command(quarantine)
def remove(urls: Urls, common: Common, as_json: AsJson = False) -> None:
    """Release URLs from quarantine."""
    with common.crawler() as crawler:
        count = crawler.release(urls)
    report(as_json, {"released": count}, f"Released {counted(count, 'URL')}.")
