"""Fits a fetch worker's slots to the number of files that it may open."""

import contextlib
import resource

from hostwise._settings.model import Settings

_ENOUGH = 65_536
# For Redis, the broker, name look-ups, WARC files and logs.
_RESERVED = 96
_PER_CONNECTION = 2  # its socket, and the file that a large body spools to


def descriptor_limit() -> int:
    """What `raise_descriptor_limit` will reach."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    return max(soft, _ENOUGH if hard == resource.RLIM_INFINITY else min(hard, _ENOUGH))


def raise_descriptor_limit() -> int:
    """The usual soft limit is 1,024. Return the limit that is now in force."""
    with contextlib.suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (descriptor_limit(), resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
    return resource.getrlimit(resource.RLIMIT_NOFILE)[0]


def fit_slots(wanted: int, settings: Settings, limit: int) -> tuple[int, str | None]:
    """Return how many slots `limit` descriptors allow, and a warning if those are fewer than `wanted`."""
    per_slot = _PER_CONNECTION * settings.politeness.connections
    slots = max(1, (limit - _RESERVED) // per_slot)
    if slots >= wanted or limit >= _ENOUGH:
        return wanted, None
    return slots, (
        f"the limit of {limit} open files allows {slots} fetch slots in each worker, not {wanted}: "
        f"raise the hard limit (ulimit -Hn) to {_RESERVED + wanted * per_slot}"
    )
