"""Runs the user's app in proj.py with `hostwise worker -A`, and uses it as its owner would."""

import contextlib
import json
import subprocess
import sys

from tests.support.fleet import ENVIRONMENT, HOSTWISE
from tests.support.processes import eventually, running

APP = "tests.deployment.proj"


class Proj:
    def __init__(self, folder, broker, redis):
        self.log, self._notes = folder / "log", folder / "notes"
        self._notes.touch()
        own = {"PROJ_BROKER": broker, "PROJ_REDIS": redis, "C_FORCE_ROOT": "1"}
        self.options = {"cwd": folder, "env": ENVIRONMENT | own}

    def submit(self, url):
        """Return when the callback and the handler's own task have both come through the app's route."""
        self._python("-c", f"from {APP} import *; crawler.crawl().submit({url!r}, link=note.s())")
        wanted = {f"notes {url}", f"notes handled:{url}"}
        eventually(lambda: wanted <= set(self._notes.read_text().splitlines()), timeout=60)

    def queues_inspected(self):
        replies = json.loads(self._python("-m", "celery", "-A", APP, "inspect", "-t", "4", "active_queues", "--json"))
        return {queue["name"] for own in replies.values() for queue in own}

    def _python(self, *arguments):
        done = subprocess.run([sys.executable, *arguments], capture_output=True, text=True, **self.options)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout


@contextlib.contextmanager
def running_proj(folder, broker, redis):
    proj = Proj(folder, broker, redis)
    command = [*HOSTWISE, "worker", "-A", APP, "--celery", "-Q proj,notes -c 1 -E -l info"]
    with proj.log.open("ab") as log, running(command, stdout=log, stderr=log, **proj.options) as proj.supervisor:
        eventually(lambda: proj.log.read_text().count(" ready.") == 3 or proj.supervisor.poll(), timeout=120)
        assert proj.supervisor.poll() is None, proj.log.read_text()
        yield proj
