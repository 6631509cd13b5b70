"""Reading many stored pages, of which some may be gone."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Self

from hostwise._errors import DataLost, Expired, StorageError

log = logging.getLogger("hostwise")


class Losses:
    """Skips lost records, and raises at the end of the `with` block, so that nobody takes a part for the whole."""

    def __init__(self, what: str = "stored answers") -> None:
        self._what, self._count, self._first = what, 0, ""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        if self._count and error_type is None:
            raise StorageError(f"read all but {self._count} of the {self._what}. The first loss: {self._first}")

    @contextmanager
    def passed_over(self, name: str) -> Iterator[None]:
        try:
            yield
        except Expired:
            pass
        except DataLost as error:
            log.warning("%s is left out: %s", name, error)
            self._count, self._first = self._count + 1, self._first or str(error)
