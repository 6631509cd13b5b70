"""Gathers the commands, and turns errors into one line and an exit status."""

import os
import sys
import warnings
from typing import Annotated

import typer

from _hostwise_redis.connecting import REDIS_ERRORS
from hostwise._cli import crawling, demo, doctor, identity, monitoring, reading, serving, steering
from hostwise._cli.help import Root
from hostwise._cli.output import say, tell
from hostwise._cli.running import Exit
from hostwise._errors import HostwiseError, UsageError
from hostwise._settings.model import SOFTWARE

_EXAMPLES = """\
crawl https://example.org/ --depth 2
export --format csv --to results.csv
crawl --help"""

cli = typer.Typer(
    cls=Root,
    epilog=_EXAMPLES,
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for module in (crawling, demo, reading, steering, serving, monitoring, doctor, identity):
    cli.add_typer(module.commands)


def _show_version(is_asked: bool) -> None:
    if is_asked:
        say(SOFTWARE.replace("/", " "))
        raise typer.Exit


@cli.callback()
def _root(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    """A crawler that treats each host as one well-mannered client would, and accounts for every URL."""


def run() -> int:
    warnings.showwarning = lambda message, *_, **__: tell(f"warning: {message}")
    try:
        cli(prog_name="hostwise")
    except HostwiseError as error:
        tell(f"hostwise: {error}")
        return Exit.USAGE if isinstance(error, UsageError) else Exit.FAILURE
    except REDIS_ERRORS as error:
        tell(f"hostwise: Redis failed: {error}")
        return Exit.FAILURE
    except BrokenPipeError:
        # The reader has had enough, as `head` does. Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except OSError as error:
        tell(f"hostwise: {error}")
        return Exit.FAILURE
    return Exit.DONE
