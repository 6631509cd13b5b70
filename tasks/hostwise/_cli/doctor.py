"""The command that checks a deployment."""

from typing import Annotated

import typer

from hostwise._cli.flags import AsJson, Common, command
from hostwise._cli.output import report, say
from hostwise._cli.running import Exit

commands = typer.Typer()


@command(commands, "doctor --redis redis://localhost:6379/0")
def doctor(
    common: Common,
    this_machine: Annotated[
        bool, typer.Option("--this-machine", help="Check only that a worker on this machine is reporting.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Check Redis, the broker and the workers, and name the fix for each problem."""
    from hostwise._api.doctor import examine, examine_this_machine

    findings = (examine_this_machine if this_machine else examine)(common.settings())
    report(as_json, findings)
    for finding in () if as_json else findings:
        say(f"{finding.level:8} {finding.check:12} {finding.message}")
        if finding.fix:
            say(f"{'':21} Fix: {finding.fix}")
    if any(finding.level == "problem" for finding in findings):
        raise typer.Exit(Exit.FAILURE)
