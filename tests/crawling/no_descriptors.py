"""A worker that imports this module has no descriptor for the first page that it reads, as a late import would find."""

import errno
import os
from socket import getaddrinfo

from hostwise._core.frontier import discovery

__all__ = ["getaddrinfo"]  # naming it as `dns.resolver` is what makes the worker import us


def _short_once(function):
    faults = [OSError(errno.EMFILE, os.strerror(errno.EMFILE))]

    def call(*arguments, **options):
        if faults:
            raise faults.pop()
        return function(*arguments, **options)

    return call


discovery.extract_links = _short_once(discovery.extract_links)
fingerprint = _short_once(lambda page: page.text)
