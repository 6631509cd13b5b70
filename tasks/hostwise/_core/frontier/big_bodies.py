"""Reading a big page or sitemap takes seconds of CPU, in a worker that has leases to renew and other hosts to serve."""

from collections import defaultdict
from collections.abc import Iterable

from gevent.lock import Semaphore

BIG = 128 * 1024  # bytes; a smaller body is read in a few milliseconds
OFFERED_AT_ONCE = 500  # URLs, which are admitted in a few milliseconds too
_AT_ONCE = 2  # one works while the other waits for Redis

_by_size: defaultdict[int, Semaphore] = defaultdict(lambda: Semaphore(_AT_ONCE))


def start_of(chunks: Iterable[bytes], size: int) -> bytes:
    """More than `size` bytes, or else all that there are."""
    start = b""
    for chunk in chunks:
        start += chunk
        if len(start) > size:
            break
    return start


def reading_slot(size: int) -> Semaphore:
    """Only a few big bodies are read at once, which bounds memory.

    Bodies wait with others of about their size, within a factor of four, so none waits behind a giant.
    """
    return _by_size[size.bit_length() // 2]
