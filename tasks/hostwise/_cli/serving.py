"""The command that runs a standing service."""

import contextlib
import signal

import typer

from hostwise._cli.crawling import Processes
from hostwise._cli.flags import Common, PolitenessFlags, command
from hostwise._cli.monitoring import Listening, announce
from hostwise._cli.output import tell
from hostwise._worker.deployment import Deployment
from hostwise._worker.supervisor import Program

commands = typer.Typer()

_FLOWER_STARTS_WITHIN = 120.0


@command(commands, "serve --out out/", "serve --redis redis://localhost:6379/0 --processes 4")
def serve(listening: Listening, politeness: PolitenessFlags, common: Common, processes: Processes = 1) -> None:
    """Run the state, the workers and Flower until SIGTERM or Ctrl-C. With flower.api_token, Firecrawl's API too."""
    from hostwise._worker.machine import WorkerFlags, run_workers

    workers = WorkerFlags(common.config, politeness.added_to(common).overrides(), processes)
    settings, link = listening.applied_to(workers.checked_settings())
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # Flower has a supervisor of its own, so that it stays on its port while SIGHUP replaces the workers.
    with contextlib.suppress(KeyboardInterrupt), contextlib.closing(Deployment(settings, create=True)) as deployment:
        deployment.supervise([Program("Flower", "hostwise._console.main")], logs_to_file=False, grace=None)
        deployment.supervisor.await_ready(_FLOWER_STARTS_WITHIN)
        announce(deployment, link)
        if not settings.flower.api_token:
            tell("Firecrawl's API is off: set flower.api_token (HOSTWISE_FLOWER__API_TOKEN) to serve it.")
        run_workers(workers)
