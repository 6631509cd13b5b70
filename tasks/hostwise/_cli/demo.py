"""The demo command: the real `crawl`, on a small web that runs in this process."""

import contextlib
import fcntl
import os
import shlex
import shutil
import sys
from collections.abc import Iterator
from itertools import takewhile
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

from hostwise._api.service import Service
from hostwise._api.wording import counted
from hostwise._cli.crawling import Run, crawl
from hostwise._cli.flags import Common, Options, PolitenessFlags, Seeds, command
from hostwise._cli.output import say, tell
from hostwise._cli.running import Exit
from hostwise._errors import UsageError
from hostwise._settings.units import describe_duration
from hostwise._worker.embedded import state_folder

if TYPE_CHECKING:
    from hostwise._cli.demo_web import DemoWeb

commands = typer.Typer()

# Marks a folder as the demo's, and lists the WARC files that the demo wrote there.
_MARKER = ".hostwise-demo"
_SETTINGS = """\
# The settings of `hostwise demo`. The waits are far shorter than a real site deserves.
allow_private = ["127.0.0.1/32"]
dns.resolver = "hostwise._cli.demo_web:resolve"
politeness.delay = "250ms"
robots.defer_delay = "2s"
"""


@command(commands, "demo")
def demo(out: Annotated[str, Option(metavar="DIR", help="Each run replaces the one before.")] = "demo-out") -> None:
    """Crawl a small bundled web on this machine, with a throttling host and a failing robots.txt."""
    from hostwise._cli.demo_web import ADDRESS, HOSTS, serving

    variables = sorted(name for name in os.environ if name.startswith("HOSTWISE_"))
    for name in variables:
        del os.environ[name]
    config = Path(out, "demo.toml")
    common = Common(out=out, config=str(config))
    with _fresh_folder(Path(out)), serving() as web:
        config.write_text(_SETTINGS)
        tell(f"Crawling {len(HOSTS)} hosts that run on {ADDRESS}. Some of them misbehave.")
        # Holding the embedded server open saves starting it again for the story.
        with common.service(create=True) as service:
            try:
                crawl(Seeds([web.url(host) for host in HOSTS]), Run(), Options(depth=1), PolitenessFlags(), common)
            except typer.Exit as ending:
                if ending.exit_code != Exit.DONE:
                    raise
            say("", "What happened:", *(f"  {line}" for line in _story(service, web)))
    say("", "Try next:", *(f"  {line}" for line in _next_commands(web, out, config, variables)))


@contextlib.contextmanager
def _fresh_folder(out: Path) -> Iterator[None]:
    """Clear away an earlier demo, and never anything else."""
    marker, warc = out / _MARKER, out / "warc"
    if out.exists() and not marker.exists() and (not out.is_dir() or any(out.iterdir())):
        raise UsageError(f"{out} is in use, and not by the demo: give --out a new or empty folder")
    out.mkdir(parents=True, exist_ok=True)
    with marker.open("a+") as listing:
        try:
            fcntl.flock(listing, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise UsageError(f"another demo is running in {out}") from None
        own = marker.read_text().splitlines()
        if own and any(path.name not in own for path in warc.glob("*")):
            raise UsageError(f"{out} holds pages of another crawl: give --out a new or empty folder")
        listing.truncate(0)
        for folder in (state_folder(out), warc):
            if folder.exists():
                shutil.rmtree(folder)
        try:
            yield
        finally:
            listing.writelines(f"{path.name}\n" for path in warc.glob("*"))


def _story(service: Service, web: "DemoWeb") -> Iterator[str]:
    from hostwise._cli.demo_web import FLAKY

    results = list(service.existing(name=None).results())

    def fetched_from(host: str) -> str:
        return counted(sum(r.outcome == "fetched" and f"//{host}:" in r.url for r in results), "page")

    for incident in service.hosts.incidents(host=None, limit=100):
        pause = describe_duration(round((incident.end - incident.start).total_seconds(), 1))
        yield f"{incident.host} answered {incident.cause}."
        yield f"  It was left alone for {pause} while the others went on, and gave {fetched_from(incident.host)}."
    robots = takewhile(lambda hit: hit[1] == "/robots.txt", (hit for hit in web.log if hit[0] == FLAKY))
    yield f"{FLAKY} answered {', '.join(str(status) for _, _, status in robots)} for robots.txt."
    yield f"  Only then was it asked for pages, and it gave {fetched_from(FLAKY)}."
    for result in results:
        if result.outcome != "fetched":
            yield f"{result.url} is {result.outcome}: {result.reason or f'HTTP {result.status}'}."


def _next_commands(web: "DemoWeb", out: str, config: Path, variables: list[str]) -> Iterator[str]:
    from hostwise._cli.demo_web import BUSY, DOCS

    # The user's own settings could point these commands at another deployment.
    unset = ["env", *(word for name in variables for word in ("-u", name))] if variables else []
    where = ["--out", out, *(["--config", str(config)] if Path("hostwise.toml").exists() else [])]
    for words in (
        ["status"],
        ["incidents", BUSY],
        ["why", web.url(DOCS, "/missing")],
        ["cat", web.url(DOCS, "/new")],
        ["export", "--format", "csv"],
    ):
        yield shlex.join([*unset, *_program(), *words, *where])


def _program() -> list[str]:
    """How to call this installation, whose environment may not be activated."""
    called = sys.argv[0]
    if Path(called).name != "hostwise":
        return [sys.executable, "-m", "hostwise"]
    on_path = shutil.which("hostwise")
    return ["hostwise" if on_path and os.path.samefile(on_path, called) else called]
