"""A program that follows a release's docs keeps working. Names that they did not show may go."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.released.surface import surface

HERE = Path(__file__).parent
# Defaults that were wrong, as (name, old, new). A corrected result is no break.
CORRECTED = {("status_codes", "(429, 503)", "(429, 430, 503)"), ("max_age", "None", "'1h'")}


def breaks(released, now):
    for name, parts in released.items():
        if name not in now:
            yield f"{name} is gone"
            continue
        for part, use in parts.items():
            today = now[name].get(part, "gone")
            has_gained_a_default = use.endswith("required") and today.startswith(use.removesuffix("required"))
            if today == "gone" or not (today == use or has_gained_a_default or (part, use, today) in CORRECTED):
                yield f"{name}: {part} was {use}, and is {today}"
        for part, use in now[name].items():
            if part not in parts and use.endswith("required"):
                yield f"{name}: {part} is new, and required"


@pytest.mark.parametrize("release", ["b8850f2", "9dbf881"])
def test_every_documented_name_signature_flag_setting_and_route_is_there(release):
    assert list(breaks(json.loads((HERE / f"{release}.json").read_text()), surface())) == []


def test_each_kind_of_break_is_noticed():
    released = {"gone": {}, "f": {"moved": "0: required", "dropped": "required", "kept": "1", "eased": "2: required"}}
    now = {"f": {"moved": "1: required", "kept": "1", "eased": "2: None", "added": "None", "needed": "required"}}
    assert len(list(breaks(released, now))) == 4


@pytest.mark.parametrize("program", ["library.py", "fleet.py", "application.py"])
def test_a_program_written_for_the_release_runs(program, tmp_path):
    """Each one passes with the release that it names too. Edit one only to take an upgrade step of the changelog."""
    command = [sys.executable, HERE / "programs" / program]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=170)
    assert (done.returncode, done.stdout) == (0, "ok\n"), done.stderr
