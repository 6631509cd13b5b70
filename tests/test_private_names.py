"""The private names of other libraries that hostwise uses. An override whose name has moved would fail silently.

Before raising a cap in pyproject.toml, run these, tests/net and tests/tasks/test_process_pool.py on the new release.
"""

import inspect
import re
import tomllib
from importlib.metadata import version

import pytest
from billiard.pool import Pool
from billiard.process import BaseProcess
from celery.concurrency.asynpool import AsynPool
from packaging.requirements import Requirement
from packaging.version import Version
from requests import Response
from urllib3.connection import HTTPConnection, HTTPSConnection

from tests.support.fleet import ROOT

# Each of the library's functions, with the names through which we reach into it.
USES = [
    # _http/stock.py
    (HTTPConnection, "connect", "_new_conn _tunnel"),
    (HTTPSConnection, "connect", "_new_conn _tunnel"),
    # _http/incoming.py
    (Response, "__init__", "_content"),
    # _worker/process_pool.py
    (AsynPool, "shrink", "_iterinactive terminate_controlled on_shrink"),
    (AsynPool, "_iterinactive", "_pool _worker_active"),
    (AsynPool, "_create_write_handlers", "_all_inqueues _scheduled_for"),
    (AsynPool, "on_process_alive", "_all_inqueues inqW_fd"),
    (Pool, "_worker_active", "_cache"),
    (BaseProcess, "terminate_controlled", "_controlled_termination"),
]


@pytest.mark.parametrize(
    ("owner", "function", "name"), [(*use, name) for *use, names in USES for name in names.split()]
)
def test_the_library_still_goes_through_the_name(owner, function, name):
    source = inspect.getsource(getattr(owner, function))
    assert re.search(rf"\.{name}\b", source), f"{owner.__name__}.{function} no longer uses {name}, and hostwise does"


@pytest.mark.parametrize("library", ["billiard", "celery", "urllib3"])
def test_no_minor_release_that_is_newer_than_the_tested_one_is_allowed(library):
    dependencies = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    [allowed] = [each.specifier for each in map(Requirement, dependencies) if each.name == library]
    tested = Version(re.search(rf"^{library}==(\S+)", (ROOT / "constraints.txt").read_text(), re.MULTILINE)[1])
    assert version(library) in allowed
    assert f"{tested.major}.{tested.minor + 1}" not in allowed
