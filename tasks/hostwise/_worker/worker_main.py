"""The entry point of a supervised worker, and the only place that monkey-patches.

Its standard input is a lifeline: the worker stops when the supervisor closes it, or dies.
"""

import atexit
import gc
import json
import os
import signal
import sys
import time
import warnings
from collections.abc import Callable
from typing import Any, TypedDict

_ORPHAN_GRACE = 5.0


class Plan(TypedDict):
    """The one argument, as JSON."""

    name: str
    stage: str
    queues: list[str]
    autoscale: list[int]  # most and fewest slots
    events: bool
    supervisor: int  # its process id
    path: list[str]  # its `sys.path`


def main() -> None:
    gc.disable()  # start-up makes many objects and no garbage
    plan: Plan = json.loads(sys.argv[1])
    is_fetch = plan["stage"] == "fetch"
    if is_fetch:
        _patch_for_gevent()
    sys.path += [folder for folder in plan["path"] if folder not in sys.path]
    # Celery's warning about root names a --uid option that we do not have.
    warnings.filterwarnings("ignore", "You're running the worker with superuser privileges")
    # requests 2.32 predates chardet 7, and works with it.
    warnings.filterwarnings("ignore", r"urllib3 \(.*\) or chardet")

    from hostwise._worker import lifeline

    try:
        worker = _build_worker(plan)
    except (Exception, SystemExit) as error:
        is_ours = isinstance(error, SystemExit)
        lifeline.say_cannot_start(str(error).removeprefix("hostwise: ") if is_ours else repr(error))
        sys.exit(1)
    gc.enable()
    lifeline.say_ready()
    supervisor = plan["supervisor"]
    lifeline.when_cut(lambda: _stop_fetching(worker, supervisor) if is_fetch else _stop_handling(supervisor))
    worker.start()
    sys.exit(worker.exitcode)


def _patch_for_gevent() -> None:
    from functools import cache
    from importlib import metadata

    from gevent import config, monkey

    config.track_greenlet_tree = False
    # gevent looks for plug-ins twice for each module that it patches, and each look reads every installed package.
    entry_points = metadata.entry_points
    metadata.entry_points = cache(entry_points)  # type: ignore[assignment]
    try:
        monkey.patch_all()
    finally:
        metadata.entry_points = entry_points


def _build_worker(plan: Plan) -> Any:
    from hostwise._settings.sources import worker_settings
    from hostwise._worker.celery_app import create_app
    from hostwise._worker.remote_shutdown import obey_shutdown

    obey_shutdown()
    app: Any = create_app(worker_settings)
    app.set_current()
    is_fetch = plan["stage"] == "fetch"
    return app.Worker(
        hostname=plan["name"],
        pool_cls="gevent" if is_fetch else "prefork",
        queues=plan["queues"],
        autoscale=plan["autoscale"],
        prefetch_multiplier=4 if is_fetch else 1,
        task_events=plan["events"],
        without_gossip=True,
        without_mingle=True,
        quiet=True,
    )


def _deadline(supervisor: int) -> Callable[[], bool]:
    """Whether the time to finish is up. A supervisor that is alive sets the limit itself."""
    ends_at = time.monotonic() + _ORPHAN_GRACE
    return lambda: os.getppid() != supervisor and time.monotonic() > ends_at


def _stop_fetching(worker: Any, supervisor: int) -> None:
    import gevent
    from celery.worker import state

    def stop() -> None:
        # Stop consuming: while a slow request ends, we would swallow wake-ups that other workers could use.
        state.should_stop = 0  # type: ignore[assignment]
        worker.hostwise.stop(_deadline(supervisor))
        # Celery's own shutdown would idle for seconds to give back messages that the sweep sends again anyway.
        os._exit(0)

    gevent.get_hub().loop.run_callback_threadsafe(gevent.spawn, stop)  # a signal handler must not wait


def _stop_handling(supervisor: int) -> None:
    is_out_of_time = _deadline(supervisor)

    def kill_if_late(*_: object) -> None:
        if is_out_of_time():
            os.killpg(os.getpid(), signal.SIGKILL)

    signal.signal(signal.SIGALRM, kill_if_late)  # Celery's timer stands still during its shutdown
    signal.setitimer(signal.ITIMER_REAL, 0.2, 0.2)
    atexit.register(signal.setitimer, signal.ITIMER_REAL, 0)
    os.kill(os.getpid(), signal.SIGTERM)


if __name__ == "__main__":
    main()
