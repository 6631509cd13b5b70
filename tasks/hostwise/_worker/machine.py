"""`hostwise worker`: runs this machine's workers until SIGTERM or Ctrl-C, and replaces them at SIGHUP."""

import contextlib
import itertools
import logging
import os
import pickle
import shlex
import signal
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from _hostwise_redis.connecting import REDIS_ERRORS
from hostwise._errors import HostwiseError, UsageError
from hostwise._settings.model import Settings
from hostwise._settings.sources import allow_imports
from hostwise._worker.deployment import Deployment
from hostwise._worker.joining import load_with_app
from hostwise._worker.logs import set_up_logging
from hostwise._worker.supervisor import Program, Supervisor
from hostwise._worker.workers import preflight, worker_programs

log = logging.getLogger("hostwise")

_USERS_STAGE = "celery"
_STANDARD_ERROR = 2
_START_TIMEOUT = 120.0


@dataclass(frozen=True, slots=True)
class WorkerFlags:
    """The command line, which stays the same while the files that it names change."""

    config: str | None = None
    overrides: Mapping[str, Any] = field(default_factory=dict)
    processes: int = 1
    stages: Sequence[str] = ()
    queues: Sequence[str] = ()
    autoscale: tuple[int, int] | None = None
    celery: str | None = None  # arguments for the user's own worker

    def checked_settings(self) -> Settings:
        """Import the user's code, and fail on what would stop a worker."""
        allow_imports(self.config)
        settings = load_with_app(self.config, self.overrides)
        preflight(settings)
        self.users_programs(settings)
        if not self.queues:  # which queues there are may depend on the stored partition count
            self.own_programs(settings)
        return settings

    def own_programs(self, settings: Settings, generation: int = 0) -> list[Program]:
        stages = [stage for stage in self.stages if not (settings.app and stage == _USERS_STAGE)]
        if self.stages and not stages:
            return []
        return worker_programs(
            settings,
            processes=self.processes,
            stages=stages,
            queues=self.queues,
            autoscale=self.autoscale,
            generation=generation,
        )

    def users_programs(self, settings: Settings) -> list[Program]:
        if not settings.app or (_USERS_STAGE not in self.stages and (self.stages or self.queues)):
            if self.celery is not None:
                raise UsageError(f"--celery is for your app's own worker, which needs -A and the stage {_USERS_STAGE}")
            return []
        try:
            arguments = (self.config or "", "-A", settings.app, "worker", *shlex.split(self.celery or ""))
        except ValueError as error:
            raise UsageError(f"bad --celery: {error}") from None
        return [Program(f"the worker of {settings.app}", "hostwise._worker.celery_worker_main", arguments)]


def run_workers(flags: WorkerFlags) -> None:
    """Return after SIGTERM or Ctrl-C, once the workers have finished what is in flight."""
    hangups, was_on_terminal = list[int](), os.isatty(_STANDARD_ERROR)
    signal.signal(signal.SIGHUP, lambda number, _: hangups.append(number))
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with contextlib.suppress(KeyboardInterrupt), contextlib.closing(_Machine(flags)) as machine:
        while True:
            if hangups:
                hangups.clear()
                if was_on_terminal and not os.isatty(_STANDARD_ERROR):
                    return  # a real hang-up
                machine.reload()
            machine.tend()
            time.sleep(0.25)


class _Machine:
    def __init__(self, flags: WorkerFlags) -> None:
        self._flags, settings = flags, flags.checked_settings()
        set_up_logging(settings)
        self._generations = itertools.count()
        self._retiring: list[Deployment] = []
        self._current = self._start(settings)
        self._users_worker: Supervisor | None = None

    def tend(self) -> None:
        self._current.check()
        for deployment in [deployment for deployment in self._retiring if deployment.supervisor.has_ended()]:
            self._retiring.remove(deployment)
            deployment.close()
        # Never two at once, as ours are: they would share a node name, a pid file and perhaps a beat schedule.
        if self._users_worker is None or self._users_worker.has_ended():
            settings = self._current.settings
            self._users_worker = Supervisor(self._flags.users_programs(settings), settings, log_file=None)
        self._users_worker.check()

    def reload(self) -> None:
        """The old workers are told to stop only once the new ones are up."""
        try:
            new = self._start(settings := _settings_afresh(self._flags))
            self._retiring.append(new)
            try:
                new.supervisor.await_ready(_START_TIMEOUT)
            except HostwiseError:
                new.supervisor.begin_stopping()
                raise
        except (HostwiseError, OSError, *REDIS_ERRORS) as error:
            log.error("not reloaded, and the old workers go on: %s", error)
            return
        self._retiring[-1], self._current = self._current, new
        self._retiring[-1].supervisor.begin_stopping()
        if self._users_worker:
            self._users_worker.begin_stopping()
        set_up_logging(settings)
        log.info("reloaded; the old workers stop when they have finished what is in flight")

    def close(self) -> None:
        with contextlib.ExitStack() as stack:
            for deployment in (self._current, *self._retiring):
                deployment.supervisor.begin_stopping()
                stack.callback(deployment.close)
            if self._users_worker:
                self._users_worker.begin_stopping()
                stack.callback(self._users_worker.stop, None)

    def _start(self, settings: Settings) -> Deployment:
        deployment = Deployment(settings, create=True)
        try:
            deployment.supervise(
                self._flags.own_programs(deployment.settings, next(self._generations)), logs_to_file=False, grace=None
            )
        except BaseException:
            deployment.close()
            raise
        return deployment


def _settings_afresh(flags: WorkerFlags) -> Settings:
    """Ask a new process, because this one has the user's old code in memory."""
    command = [sys.executable, "-P", "-m", "hostwise._worker.reload_main"]
    try:
        done = subprocess.run(command, input=pickle.dumps(flags), stdout=subprocess.PIPE, timeout=_START_TIMEOUT)
    except subprocess.TimeoutExpired:
        raise HostwiseError(f"the settings and handlers did not load within {_START_TIMEOUT:.0f} s") from None
    if done.returncode or not done.stdout:
        raise HostwiseError(f"loading the settings and handlers ended with status {done.returncode}")
    answer: Settings | HostwiseError = pickle.loads(done.stdout)
    if isinstance(answer, HostwiseError):
        raise answer
    return answer
