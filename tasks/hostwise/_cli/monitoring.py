"""Commands that serve Flower, and that talk to peers."""

import os
from dataclasses import asdict, dataclass
from typing import Annotated

import typer
from typer import Argument, Option

from hostwise._api.arguments import checked_options
from hostwise._api.service import DEFAULT_CRAWL
from hostwise._api.wording import receipt_line
from hostwise._cli.flags import AsJson, Common, Seeds, command
from hostwise._cli.output import rejection_lines, report, tell
from hostwise._errors import UsageError
from hostwise._model.reports import receipt_fields
from hostwise._settings.model import Settings
from hostwise._settings.sources import with_overrides
from hostwise._worker.deployment import Deployment

commands = typer.Typer()


@dataclass(frozen=True)
class Listening:
    address: Annotated[
        str | None, Option(metavar="IP", help="Default: 127.0.0.1. Others need flower.auth or flower.token.")
    ] = None
    port: Annotated[int | None, Option(metavar="N", help="Default: 5555.")] = None

    def applied_to(self, settings: Settings) -> tuple[Settings, str]:
        """Settings to serve Flower with, and its link."""
        from hostwise._console.address import with_token

        flags = {key: value for key, value in asdict(self).items() if value is not None}
        return with_token(with_overrides(settings, {"flower": flags}))


def announce(deployment: Deployment, link: str) -> None:
    state = f"the embedded state in {deployment.out}" if deployment.server else deployment.state.database.address
    tell(f"Flower shows {state} at {link}")
    if deployment.settings.flower.api_token:
        tell(f"Firecrawl's clients take the API URL {link.rpartition('/crawls')[0]}, and flower.api_token as the key.")


@command(commands, "flower --out out/")
def flower(listening: Listening, common: Common) -> None:
    """Serve Flower, with pages for crawls, hosts and failures, a JSON API and /metrics."""
    settings, link = listening.applied_to(common.settings())

    from hostwise._console.server import serve

    deployment = Deployment(settings, create=True)
    try:
        serve(deployment, on_ready=lambda: announce(deployment, link))
    finally:
        deployment.close()
    # Python would wait for Flower's threads, which retry a lost broker for ever.
    os._exit(0)


@command(commands, "send archive --from urls.csv --name docs")
def send(
    peer: Annotated[str, Argument(metavar="PEER", help="A name under `peers`, or a URL.", show_default=False)],
    seeds: Seeds,
    common: Common,
    token: Annotated[str | None, Option(metavar="TEXT", help="Default: peers.<name>.token.")] = None,
    as_json: AsJson = False,
) -> None:
    """Hand URLs to another deployment, and mark those that it knows to be dead. --name is the crawl there."""
    from hostwise._peers import sending
    from hostwise._worker.logs import set_up_logging

    if not seeds:
        raise UsageError("nothing to send: give URLs, --from FILE or --sitemap URL")
    name, entries = common.name or DEFAULT_CRAWL, seeds.entries()
    checked_options(name, {})
    with common.service(create=True) as service:
        set_up_logging(service.deployment.settings)
        receipt = sending.send(service.state, service.deployment.settings, peer, entries, crawl=name, token=token)
    report(as_json, receipt_fields(receipt), *rejection_lines(receipt), receipt_line(receipt))
