"""Celery's `shutdown` command, as Flower's Shut Down and `celery control` send it, for a supervised worker."""

from typing import Any

from celery.exceptions import WorkerShutdown
from celery.worker.control import control_command

from hostwise._worker.supervisor import SHUT_DOWN


def obey_shutdown() -> None:
    """The stock command ends with status 0. So does a hook that calls `sys.exit`, whose worker must come back."""

    def shutdown(state: Any, **_: object) -> None:
        state.app.hostwise.begin_stopping()
        raise WorkerShutdown(SHUT_DOWN)

    control_command()(shutdown)
