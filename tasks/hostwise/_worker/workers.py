"""Which worker processes a machine runs."""

import json
import os
import socket
import sys
from collections.abc import Sequence
from fnmatch import fnmatchcase

from hostwise._core.slices import registered
from hostwise._errors import UsageError
from hostwise._settings.model import TURN_STAGES, Settings
from hostwise._settings.per_host import PerHost
from hostwise._settings.values import import_object
from hostwise._worker.descriptors import descriptor_limit, fit_slots
from hostwise._worker.supervisor import Program
from hostwise._worker.worker_main import Plan

_FEWEST_SLOTS = {"fetch": 2}


def worker_programs(
    settings: Settings,
    *,
    processes: int = 1,
    stages: Sequence[str] = (),
    queues: Sequence[str] = (),
    autoscale: tuple[int, int] | None = None,
    events: bool = True,
    generation: int = 0,
) -> list[Program]:
    """`processes` fetch workers, and one worker for each handler. `queues` are globs.

    Unless `stages` names it, the render worker is started only once there is a page to render.
    `autoscale` is for the fetch pool, or for the handlers if only they are run. Each `generation` has node names
    of its own, because a reload starts it beside the one before.
    """
    known = ["fetch", *settings.handlers, settings.render_stage]
    if unknown := set(stages).difference(known):
        raise UsageError(f"no stage is called {min(unknown)}; there are: {', '.join(known)}")
    if settings.render_stage in stages:
        from hostwise._render.installed import find_chromium

        find_chromium(settings.render)
    programs = []
    for stage in stages or known:
        own = [*settings.queues_of(stage), *(settings.named_queues() if stage == "fetch" else ())]
        own = [queue for queue in own if not queues or any(fnmatchcase(queue, glob) for glob in queues)]
        is_scaled_as_given = stage == "fetch" or (bool(stages) and "fetch" not in stages)
        most = settings.concurrency_of(stage)
        limits = autoscale if autoscale and is_scaled_as_given else (most, min(most, _FEWEST_SLOTS.get(stage, 1)))
        for number in range((processes if stage == "fetch" else min(processes, 1)) if own else 0):
            plan = Plan(
                name=f"{stage}-{os.getpid()}-{generation * processes + number + 1}@{socket.gethostname()}",
                stage=stage,
                queues=own,
                autoscale=list(limits),
                events=events,
                supervisor=os.getpid(),
                path=[os.path.abspath(folder) for folder in sys.path],
            )
            name, module = f"the {stage} worker", "hostwise._worker.worker_main"
            is_on_demand = stage == settings.render_stage and not stages
            programs.append(Program(name, module, (json.dumps(plan),), is_on_demand))
    if processes and not programs:
        raise UsageError(f"no queue matches {', '.join(queues)}")
    return programs


def preflight(settings: Settings) -> list[str]:
    """Fail here, in one line, on what would stop a worker. Return warnings."""
    if settings.dns.resolver:
        import_object(settings.dns.resolver, "dns.resolver")
    for name in settings.handlers:
        from hostwise._handlers.stage import load_handler

        load_handler(name, settings)
    if settings.handlers or settings.policy:
        from hostwise._core.policy import StagePolicy

        for stage in (*TURN_STAGES, *settings.handlers, settings.render_stage):
            StagePolicy(stage, settings.policy_of(stage))
    for feature in registered():
        feature.check(settings)
    _, warning = fit_slots(settings.concurrency_of("fetch"), settings, descriptor_limit())
    return [*PerHost(settings).check(), *([warning] if warning else ())]
