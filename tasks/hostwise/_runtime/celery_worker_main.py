"""Runs Celery's own command for the user's worker, and gives it a warm shutdown when the lifeline is cut."""

import os
import subprocess
import sys
import time

from hostwise._runtime import lifeline


def main() -> None:
    worker = subprocess.Popen([sys.executable, "-m", "celery", *sys.argv[1:]], stdin=subprocess.DEVNULL)
    while worker.poll() is None and not lifeline.is_cut():
        time.sleep(0.2)
    worker.terminate()
    os._exit(worker.wait())


if __name__ == "__main__":
    main()
