"""What a command costs: wall time, and the CPU time of every process that it starts."""

import contextlib
import json
import subprocess
import sys
import time
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import psutil

from tests.bench.web import ENVIRONMENT, require

_SAMPLE_EVERY = 0.1


@dataclass(frozen=True)
class Cost:
    wall: float
    cpu: float  # exact
    cpu_by_role: Counter  # sampled, so it lacks each process's last moments
    peak: int  # the resident bytes of the largest process at its largest; exact


def measure(command, folder, *, environment=None, timeout=900, stdout=None, has_browser=False):
    """Nobody waits for the processes in a browser's sandbox when it is killed, so only the samples count those."""
    report, output = folder / "cost.json", folder / "output.txt"
    reaper = [sys.executable, "-I", "-S", Path(__file__).with_name("reaper.py"), report, *map(str, command)]
    env, samples, ends_at = ENVIRONMENT | (environment or {}), {}, time.monotonic() + timeout
    with output.open("wb") as file:
        process = psutil.Popen(
            reaper, cwd=folder, env=env, stdin=subprocess.DEVNULL, stdout=stdout or file, stderr=file
        )
    family = set()
    try:
        while process.poll() is None:
            require(time.monotonic() < ends_at, f"still running after {timeout} s")
            with contextlib.suppress(psutil.NoSuchProcess):
                family.update(process.children(recursive=True))
            for member in family:
                with contextlib.suppress(psutil.Error):
                    if member.is_running() and (words := member.cmdline()):
                        samples[member] = (role_of(words), cpu_seconds(member))
            time.sleep(_SAMPLE_EVERY)
    finally:
        for member in (*family, process):
            with contextlib.suppress(psutil.NoSuchProcess):
                member.kill()
        process.wait()

    require(report.exists(), f"the command did not run: {output.read_text()[-2000:]}")
    figures, by_role = json.loads(report.read_text()), Counter()
    require(figures["status"] == 0, f"exit status {figures['status']}: {output.read_text()[-2000:]}")
    for role, seconds in samples.values():
        by_role[role] += seconds
    if has_browser:
        figures["cpu"] = max(figures["cpu"], by_role.total())
    # Two independent counts. If a process escaped the exact one, the samples add up to more.
    require(by_role.total() <= figures["cpu"] + 0.02, f"sampled {by_role}, but counted only {figures['cpu']:.2f} s")
    return Cost(figures["wall"], figures["cpu"], by_role, figures["peak"])


def cpu_seconds(process):
    times = process.cpu_times()
    return times.user + times.system


def peak_megabytes(pid):
    """Unlike ru_maxrss, this does not start from the peak of the parent process."""
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) * 1024 / 1e6


def role_of(words):
    if Path(words[0].partition(" ")[0]).name.startswith(("redis-", "valkey-")):  # its forks too
        return "Redis"
    return "workers" if "hostwise._worker.worker_main" in words else "command"
