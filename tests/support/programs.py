"""Programs that only some tests need. `./bootstrap test` installs them."""

import os
import shutil
from pathlib import Path

import pytest

TOOLS = Path(__file__).parents[2] / ".tools" / "bin"


def require_program(name, *preferred_folders):
    """Return the program's path. Without it the test is skipped, except in CI, where it fails."""
    folders = [*preferred_folders, os.environ["PATH"], "/usr/sbin", str(TOOLS)]
    if found := shutil.which(name, path=os.pathsep.join(folders)):
        return found
    missing = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
    return missing(f"{name} is not installed: `./bootstrap test` installs it")
