"""The entry point of a supervised worker, and the only place that monkey-patches.

Its standard input is a lifeline: the worker stops when the supervisor closes it, or dies.
"""

import atexit
import gc
import json
import os
import sys
import time
import warnings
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
    (_watch_lifeline_in_greenlet if is_fetch else _watch_lifeline_on_alarm)(worker, plan["supervisor"])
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


def _watch_lifeline_in_greenlet(worker: Any, supervisor: int) -> None:
    import gevent.socket
    from celery.worker import state

    def watch() -> None:
        gevent.socket.wait_read(sys.stdin.fileno())
        cut_at = time.monotonic()
        # Stop consuming: while a slow request ends, we would swallow wake-ups that other workers could use.
        state.should_stop = 0  # type: ignore[assignment]
        worker.hostwise.stop(lambda: os.getppid() != supervisor and time.monotonic() > cut_at + _ORPHAN_GRACE)
        # Celery's own shutdown would idle for seconds to give back messages that the sweep sends again anyway.
        os._exit(0)

    gevent.spawn(watch)


def _watch_lifeline_on_alarm(worker: Any, supervisor: int) -> None:
    """Celery's timer stands still while the broker is away and during shutdown, and a thread is unsafe to fork."""
    import signal

    from hostwise._worker import lifeline

    cut_at: float | None = None

    def watch(*_: object) -> None:
        nonlocal cut_at
        if cut_at is None and lifeline.is_cut():
            cut_at = time.monotonic()
            os.kill(os.getpid(), signal.SIGTERM)
        elif cut_at is not None and os.getppid() != supervisor and time.monotonic() > cut_at + _ORPHAN_GRACE:
            os.killpg(os.getpid(), signal.SIGKILL)

    signal.signal(signal.SIGALRM, watch)
    signal.setitimer(signal.ITIMER_REAL, 0.2, 0.2)
    # The pool's processes inherit no timer. Their handlers may want the signal for themselves.
    os.register_at_fork(after_in_child=lambda: signal.signal(signal.SIGALRM, signal.SIG_DFL))
    atexit.register(signal.setitimer, signal.ITIMER_REAL, 0)


if __name__ == "__main__":
    main()
