"""A worker that imports this module has a disk whose first flush fails."""

import errno
import os
from socket import getaddrinfo

__all__ = ["getaddrinfo"]  # naming it as `dns.resolver` is what makes the worker import us

_fsync, _faults = os.fsync, [OSError(errno.EIO, os.strerror(errno.EIO))]


def _fail_once(descriptor):
    if _faults and os.fstat(descriptor).st_size and not os.path.isdir(descriptor):
        raise _faults.pop()
    _fsync(descriptor)


os.fsync = _fail_once
