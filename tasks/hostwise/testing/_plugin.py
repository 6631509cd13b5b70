"""The pytest plugin. It is loaded whether or not it is used, so it imports nothing until then."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from hostwise.testing._harness import Harness


@pytest.fixture
def hostwise_settings() -> dict[str, Any]:
    """The settings of `hostwise_harness`, as in hostwise.toml. Override this fixture to name your handlers."""
    return {}


@pytest.fixture
def hostwise_harness(
    hostwise_settings: dict[str, Any], tmp_path_factory: pytest.TempPathFactory
) -> "Iterator[Harness]":
    """A new embedded crawler, which reaches only scripted sites. See `hostwise.testing.Harness`."""
    from hostwise.testing._harness import Harness

    with Harness(tmp_path_factory.mktemp("hostwise"), **hostwise_settings) as harness:
        yield harness
