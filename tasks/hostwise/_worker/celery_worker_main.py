"""Runs Celery's own command for the user's worker, and gives it a warm shutdown when the lifeline is cut."""

import os
import subprocess
import sys

from hostwise._settings.sources import allow_imports
from hostwise._worker import lifeline
from hostwise._worker.supervisor import SHUT_DOWN


def main(config: str, *arguments: str) -> None:
    known = len(sys.path)
    allow_imports(config or None)  # the app is found where the supervisor found it
    path = os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), *sys.path[known:]]))
    command, environment = [sys.executable, "-m", "celery", *arguments], os.environ | {"PYTHONPATH": path}
    worker = subprocess.Popen(command, stdin=subprocess.DEVNULL, env=environment)
    lifeline.when_cut(worker.terminate)
    sys.exit(worker.wait() or SHUT_DOWN)  # Celery ends with 0 only when it is told to


if __name__ == "__main__":
    main(*sys.argv[1:])
