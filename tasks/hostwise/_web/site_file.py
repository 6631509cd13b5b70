"""A file at a fixed path, in which a site speaks to crawlers."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, TypeVar

Parsed = TypeVar("Parsed")


@dataclass(frozen=True, slots=True, eq=False)
class SiteFile(Generic[Parsed]):
    path: str
    parse: Callable[[bytes, str], Parsed]  # takes any bytes, and the name by which the site knows us
    missing: Parsed  # what holds where there is no such file

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]
