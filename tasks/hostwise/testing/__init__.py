"""For testing code that uses hostwise: scripted sites, a real crawler that reaches only them, and handlers alone."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from hostwise.testing._callbacks import as_json
    from hostwise.testing._handling import Handled, run_handler
    from hostwise.testing._harness import Harness
    from hostwise.testing._site import HANG_UP, Hit, Reply, Site, redirect

__all__ = ["HANG_UP", "Handled", "Harness", "Hit", "Reply", "Site", "as_json", "redirect", "run_handler"]

# Loaded on first use: pytest imports this package in every project that has hostwise installed.
_HOMES = {
    "HANG_UP": "_site",
    "Handled": "_handling",
    "Harness": "_harness",
    "Hit": "_site",
    "Reply": "_site",
    "Site": "_site",
    "as_json": "_callbacks",
    "redirect": "_site",
    "run_handler": "_handling",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'hostwise.testing' has no attribute {name!r}")
    return getattr(import_module(f"hostwise.testing.{_HOMES[name]}"), name)
