"""Tells our own trouble from a failure of the host, the page or the store, however a library has wrapped it."""

import errno

_SHORTAGES = frozenset({errno.EMFILE, errno.ENFILE, errno.ENOBUFS, errno.ENOMEM})


class LocalTrouble(Exception):
    """This machine or its proxy failed, which says nothing about the host or the URL. So it is no FetchError."""


def shortage(error: OSError) -> LocalTrouble | None:
    """What the error amounts to, if it says that we have run out of descriptors, buffers or memory."""
    if error.errno in _SHORTAGES:
        return LocalTrouble(f"this machine is short of resources: {(error.strerror or '').lower()}")
    return None


def own_cause(error: BaseException) -> str | None:
    """Name our own trouble, if that is what lies beneath the error."""
    for cause in causes_of(error):
        if isinstance(cause, LocalTrouble):
            return str(cause)
        if isinstance(cause, OSError) and (trouble := shortage(cause)):
            return str(trouble)
    return None


def causes_of(error: BaseException | None, unrelated: BaseException | None = None) -> list[BaseException]:
    """The error and what led to it, outermost first."""
    causes = []
    while error is not None and error is not unrelated and error not in causes:
        causes.append(error)
        error = error.__cause__ or (None if error.__suppress_context__ else error.__context__)
    return causes
