"""Runs a command, and writes down the CPU time of it and all its descendants, and the peak memory of the largest.

A process's time passes to the parent that waits for it. As a subreaper we are the parent of every orphan, so no
daemon or fork escapes the sum. Linux only.
"""

import ctypes
import json
import os
import resource
import sys
import time

_PR_SET_CHILD_SUBREAPER = 36


def main(report, *command):
    if ctypes.CDLL(None, use_errno=True).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0):
        raise OSError(ctypes.get_errno(), "cannot become a subreaper")
    began, figures = time.monotonic(), {}
    first = os.posix_spawn(command[0], command, os.environ)
    while True:
        try:
            pid, status = os.wait()
        except ChildProcessError:
            break
        if pid == first:
            figures = {"wall": time.monotonic() - began, "status": os.waitstatus_to_exitcode(status)}
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    with open(report, "w") as file:
        json.dump(figures | {"cpu": usage.ru_utime + usage.ru_stime, "peak": usage.ru_maxrss * 1024}, file)


if __name__ == "__main__":
    main(*sys.argv[1:])
