"""The settings that the workers go by. A client's own say nothing about what the fleet does."""

import json
import re
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from hostwise._core.state.fleet import Fleet
from hostwise._errors import UsageError
from hostwise._settings.model import Settings
from hostwise._settings.per_host import PerHost
from hostwise._settings.sources import merge, validate

# All that reports need. None of it names code to import or a file to read, which this machine may lack.
_REPORTED = re.compile(
    r"(?:hosts\.(?P<pattern>.+)\.)?(?P<section>politeness|backoff|quarantine)\.(?P<key>(?!wait$)\w+)"
)
_WORKERS_ONLY = (
    "politeness",
    "backoff",
    "robots",
    "dead",
    "dns",
    "turn",
    "policy",
    "stage",
    "options",
    "hosts",
    "identity",
)
_USED_BY_CLIENTS = ("http.user_agent", "http.ca_bundle")  # to talk to peers


class InForce(NamedTuple):
    settings: Settings
    per_host: PerHost
    is_known: bool  # or else these are the defaults, because no worker has ever run


class WorkersSettings:
    def __init__(self, fleet: Fleet, own: Settings | None) -> None:
        """`own` is for a process that starts the workers, and so knows their settings before they say."""
        self._fleet, self._is_own = fleet, own is not None
        self._published: Mapping[str, str] = {}
        self._in_force = InForce(own or Settings(), PerHost(own or Settings()), self._is_own)

    def read(self) -> InForce:
        """Those of the fetch worker that reported last."""
        if not self._is_own and (worker := self._fleet.last_known()) and worker.settings != self._published:
            settings = _from_published(worker.settings)
            self._in_force, self._published = InForce(settings, PerHost(settings), is_known=True), worker.settings
        return self._in_force


def warning_about(given: Mapping[str, Any]) -> str | None:
    """For a client that was given settings by argument or flag. A settings file is often shared with the workers."""
    http = given.get("http")
    keys: Iterable[str] = (f"http.{key}" for key in http) if isinstance(http, Mapping) else ()
    ignored = [*(key for key in given if key in _WORKERS_ONLY), *(key for key in keys if key not in _USED_BY_CLIENTS)]
    if not ignored:
        return None
    return (
        f"{', '.join(ignored)}: only workers use these settings, and this client starts none. Give them to "
        "`hostwise worker`, or change a host's delay on the running fleet with `set_host` or `hostwise set-host`"
    )


def _from_published(published: Mapping[str, str]) -> Settings:
    tree: dict[str, Any] = {}
    for dotted, value in published.items():
        if found := _REPORTED.fullmatch(dotted):
            leaf = {found["section"]: {found["key"]: json.loads(value)}}
            branch = {"hosts": {found["pattern"]: leaf}} if found["pattern"] else leaf
            try:
                validate(Settings, branch)
            except UsageError:
                continue  # a newer worker's setting, which this version does not have
            tree = merge(tree, branch)
    return validate(Settings, tree)
