"""The command that makes the key with which requests are signed."""

import json
import os
import time
from typing import Annotated

import typer
from typer import Option

from hostwise._cli.flags import AsJson, Common, command
from hostwise._cli.output import report
from hostwise._model.reports import moment
from hostwise._settings.sources import with_overrides

commands = typer.Typer()

_DEFAULT_KEY = "identity.pem"
_LIFETIME = 365 * 86400  # of signatures that a plain web server repeats


@command(commands, "identity --url https://bot.example.org", "identity --key next.pem")
def identity(
    common: Common,
    key: Annotated[
        str | None,
        Option(metavar="FILE", help=f"It is made if it is not there. Default: identity.key, or {_DEFAULT_KEY}."),
    ] = None,
    url: Annotated[
        str | None, Option(metavar="ORIGIN", help="Your https origin that publishes it. Default: identity.url.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Make a key for signing requests with Web Bot Auth, and print what to publish."""
    from hostwise._signatures.agent import DIRECTORY_PATH, load_agent
    from hostwise._signatures.keys import load_key, make_key

    settings = common.settings()
    before = settings.identity
    path = key or before.key or _DEFAULT_KEY
    # A key beside the one in use is the next one. Sites must know it before it signs.
    is_next = before.key is not None and os.path.realpath(path) != os.path.realpath(before.key)
    changes: dict[str, object] = {"url": url} if url else {}
    if is_next:
        changes["other_keys"] = list(dict.fromkeys([*before.other_keys, path]))
    elif not before.key:
        changes["key"] = path
    wanted = with_overrides(settings, {"identity": changes}).identity

    if is_new := not os.path.lexists(path):
        make_key(path)
    found = load_key(path, "key")
    fields: dict[str, object] = {"key": path, "id": found.id, "jwk": found.jwk, "is_new": is_new}
    lines = [f"{'Made' if is_new else 'Found'} the key {found.id} in {path}. Keep that file secret."]
    if not wanted.url:
        lines += ["Its public half:", "", json.dumps({"keys": [found.jwk]}), ""]
        lines += ["Run this again with --url and an https origin of your own, to see what to publish there."]
        return report(as_json, fields, *lines)

    directory = load_agent(wanted).directory(_LIFETIME)
    if unset := [name for name in ("key", "url", "other_keys") if getattr(wanted, name) != getattr(before, name)]:
        lines += ["", "Put this in the settings of the workers, and of Flower:", "", "[identity]"]
        lines += [f"{name} = {json.dumps(getattr(wanted, name), ensure_ascii=False)}" for name in unset]
    lines += ["", f"Publish the keys at {wanted.url}{DIRECTORY_PATH}"]
    lines += ["Flower serves that path to anyone, so your web server can pass it on to Flower."]
    lines += [f"Or let it give this answer, which holds until {moment(time.time() + _LIFETIME):%Y-%m-%d}:", ""]
    lines += [*(f"{name}: {value}" for name, value in directory.headers.items()), "", directory.body.rstrip()]
    if is_next:
        lines += ["", f"A day after that, swap the keys: make {path} identity.key, and put {before.key} in other_keys."]
        lines += ["Once every worker has been reloaded, take the old key out, and publish again."]
    return report(as_json, fields | {"url": wanted.url + DIRECTORY_PATH, **directory._asdict()}, *lines)
