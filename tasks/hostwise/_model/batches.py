"""Cuts a stream of items into batches of a bounded size. Pure."""

import math
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

_Item = TypeVar("_Item")


def batches_by_size(
    items: Iterable[_Item], size_of: Callable[[_Item], int], *, full_size: int, most_items: float = math.inf
) -> Iterator[list[_Item]]:
    """A batch ends with the item that brings it to `full_size`, or to `most_items`."""
    batch, size = list[_Item](), 0
    for item in items:
        batch.append(item)
        size += size_of(item)
        if size >= full_size or len(batch) >= most_items:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch
