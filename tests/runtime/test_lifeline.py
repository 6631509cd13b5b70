import subprocess
import sys

import pytest

from hostwise._worker.lifeline import Lifeline
from tests.support.processes import running

CHILD = """
import os, signal, sys
if sys.argv[1] == "gevent":
    from gevent import monkey; monkey.patch_all()
import time
from hostwise._worker import lifeline

stops = []
lifeline.say_ready()
lifeline.when_cut(lambda: stops.append(1))
os.kill(os.getpid(), signal.SIGIO)
print(len(stops), flush=True)
while not stops:
    time.sleep(0.01)
os.kill(os.getpid(), signal.SIGIO)
print(len(stops), flush=True)
"""


@pytest.mark.parametrize("kind", ["plain", "gevent"])
@pytest.mark.parametrize("is_cut_early", [False, True])
def test_a_child_is_stopped_once_and_only_by_the_cut(kind, is_cut_early):
    lifeline = Lifeline()
    if is_cut_early:
        lifeline.cut()
    command = [sys.executable, "-c", CHILD, kind]
    with lifeline.childs_end as end, running(command, stdin=end.fileno(), stdout=subprocess.PIPE) as child:
        assert int(child.stdout.readline()) == is_cut_early
        lifeline.cut()
        assert child.wait(60) == 0
        assert int(child.stdout.readline()) == 1
