"""No known page makes the link reader raise. A worker that imports this module gets one that does, once."""

from socket import getaddrinfo

from hostwise._core.frontier import discovery

__all__ = ["getaddrinfo"]  # naming it as `dns.resolver` is what makes the worker import us

_extract_links, _faults = discovery.extract_links, [RuntimeError("a bug in the reader")]


def _fail_once(*arguments, **options):
    if _faults:
        raise _faults.pop()
    return _extract_links(*arguments, **options)


discovery.extract_links = _fail_once
