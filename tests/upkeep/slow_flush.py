"""A worker that imports this module has a disk that takes its time, and notes how much of a WARC file is on it."""

import os
from socket import getaddrinfo

from gevent.monkey import get_original

__all__ = ["getaddrinfo"]  # naming it as `dns.resolver` is what makes the worker import us

_fsync = os.fsync


def _slow_fsync(descriptor):
    size = 0 if os.path.isdir(descriptor) else os.fstat(descriptor).st_size
    get_original("time", "sleep")(0.5 if size else 0)
    _fsync(descriptor)
    with open("flushed", "a") as file:
        print(size or "", file=file)


os.fsync = _slow_fsync
