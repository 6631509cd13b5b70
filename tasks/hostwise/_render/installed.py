"""Whether this machine can render. It imports nothing of the extra."""

import shutil
import sys
from importlib.util import find_spec

from hostwise._errors import UsageError
from hostwise._settings.render import Render

_PROGRAMS = ("chromium-headless-shell", "chromium", "chromium-browser", "google-chrome")
_EXTRA = 'pip install "hostwise[browser]"'
_BROWSER = "brew install --cask chromium" if sys.platform == "darwin" else "apt install chromium"


def find_chromium(settings: Render) -> str:
    """The browser's path. If it or the extra is missing, the error's one line says how to install them."""
    found = next(filter(None, map(shutil.which, [settings.chromium] if settings.chromium else _PROGRAMS)), None)
    if not (find_spec("playwright") and find_spec("psutil")):
        raise UsageError(f"rendering needs the extra `browser`: {_EXTRA}{'' if found else f' && {_BROWSER}'}")
    if found is None and settings.chromium:
        raise UsageError(f"render.chromium: {settings.chromium} is not a program that can be run")
    if found is None:
        raise UsageError(f"rendering needs Chromium on PATH, or in the setting render.chromium: {_BROWSER}")
    return found
