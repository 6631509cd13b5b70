"""Native threads for work on large bodies, so that a worker's event loop goes on turning."""

import functools
from collections.abc import Callable, Iterator
from io import BytesIO
from typing import TYPE_CHECKING, TypeVar, cast

if TYPE_CHECKING:
    from gevent.hub import Hub
    from gevent.threadpool import ThreadPool

THREADS = 4

_Result = TypeVar("_Result")


def off_loop(work: Callable[[], _Result]) -> _Result:
    """Only the calling greenlet waits. Keep each piece of work short, so that bodies take turns."""

    import gevent  # Slow to import, and a client seldom comes here.

    def outcome() -> tuple[_Result] | Exception:
        try:
            return (work(),)
        except Exception as error:  # The pool would print it.
            return error

    job = _pool(gevent.get_hub()).spawn(outcome)
    try:
        result = cast("tuple[_Result] | Exception", job.get())
    finally:
        job.wait()  # A greenlet that is killed must not close files under the thread.
    if isinstance(result, Exception):
        raise result
    return result[0]


def take(pieces: Iterator[bytes], size: int) -> bytes:
    """Join pieces until there are at least `size` bytes, or no more."""
    taken = BytesIO()
    for piece in pieces:
        taken.write(piece)
        if taken.tell() >= size:
            break
    return taken.getvalue()


@functools.cache
def _pool(hub: "Hub") -> "ThreadPool":
    """Not the hub's own pool, where name look-ups wait."""
    from gevent.threadpool import ThreadPool

    return ThreadPool(THREADS, hub)
