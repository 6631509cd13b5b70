"""A process's hold on a deployment: its state, and the server and workers that it started, if any."""

import os
from collections.abc import Sequence
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from hostwise._archive.exposure import close_to_others
from hostwise._archive.writer import repair_abandoned
from hostwise._core.frontier import oversized
from hostwise._core.state.homes import settle_in
from hostwise._core.state.state import State
from hostwise._errors import UsageError
from hostwise._permissions import make_private_folders
from hostwise._settings.model import Settings
from hostwise._settings.secrets import Scrubber
from hostwise._settings.sources import with_overrides
from hostwise._worker.embedded import EmbeddedServer, forget_history, state_folder
from hostwise._worker.joining import users_app
from hostwise._worker.render_demand import RenderDemand
from hostwise._worker.supervisor import Program, Supervisor

if TYPE_CHECKING:
    from celery import Celery

    from hostwise._tickets.client import TicketClient


class Deployment:
    def __init__(self, settings: Settings, *, create: bool, app: "Celery | None" = None) -> None:
        """Without `redis`, use the embedded state under `out`. `create` allows a new one."""
        self._app = app
        self.out = Path(settings.out).absolute()
        self.server: EmbeddedServer | None = None
        self._supervisor: Supervisor | None = None
        self._grace: float | None = None
        self._render_demand: RenderDemand | None = None
        settings = with_overrides(settings, {"out": os.fspath(self.out)})
        with ExitStack() as undo:
            if settings.redis is None:
                if not create and not state_folder(self.out).is_dir():
                    raise UsageError(f"no crawl has run in {self.out}: give its folder (--out) or its Redis (--redis)")
                self.server = EmbeddedServer(self.out)
                undo.callback(self.server.close)
                settings = with_overrides(settings, {"redis": self.server.url, "storage": {"shared": True}})
            self.settings, self.state, self.scrub = settings, State(settings), Scrubber(settings)
            undo.callback(self.state.database.close)
            if self.state.database.partitions != settings.partitions:
                self.settings = with_overrides(settings, {"partitions": self.state.database.partitions})
            close_to_others(self.out)
            if self.server:
                settle_in(self.state.database, self.server.folder)
            if self.server and self.server.is_fresh:
                self.state.fleet.forget_all()
                self.state.wakeups.hasten_resends(is_all_lost=True)
                for feature in self.state.slices:
                    feature.on_restart()
                repair_abandoned(self.state.roots.own)
            self._undo = undo.pop_all()

    @property
    def app(self) -> "Celery | None":
        """The user's Celery app: the one given to `install`, or the one that the setting `app` names."""
        return self._app or users_app(self.settings)

    @cached_property
    def tickets(self) -> "TicketClient":
        from hostwise._tickets.client import TicketClient

        return TicketClient(self.state, self.settings, self.check)

    @property
    def supervisor(self) -> Supervisor:
        assert self._supervisor, "`supervise` comes first"
        return self._supervisor

    def supervise(self, programs: Sequence[Program], *, logs_to_file: bool, grace: float | None) -> None:
        """`grace` is how long the programs get to finish what is in flight when we close."""
        if self.state.database.is_cluster and not (self.settings.broker or self.settings.app):
            raise UsageError(
                "Celery cannot use Redis Cluster as its broker: set `broker` to a single Redis or RabbitMQ"
            )
        if logs_to_file:
            make_private_folders(self.out)
        oversized.catch_up(self.state, self.settings)  # before anyone can take the crawl for finished
        self._grace = grace
        demand = RenderDemand(self.state, self.settings)
        # A fleet's worker goes on without a browser, since another machine may have one.
        self._render_demand = demand if logs_to_file else None
        self._supervisor = Supervisor(
            programs,
            self.settings,
            log_file=self.out / "hostwise.log" if logs_to_file else None,
            keep_open=[self.server.users_lock.fileno()] if self.server else [],
            has_demand=demand.is_there,
        )

    def check(self) -> None:
        """Raise if what we started cannot do its work."""
        if self.server:
            self.server.check()
        if self._supervisor:
            self._supervisor.check()
        if self._render_demand:
            self._render_demand.check()

    def forget_history(self) -> None:
        """Take deleted secrets off the embedded server's disk, and wait for that. Any other Redis is left alone."""
        assert self.settings.redis
        forget_history(self.settings.redis)

    def stop_programs(self) -> None:
        supervisor, self._supervisor = self._supervisor, None
        if supervisor:
            supervisor.stop(self._grace)
            repair_abandoned(self.state.roots.own)

    def close(self) -> None:
        with self._undo:
            self.stop_programs()
