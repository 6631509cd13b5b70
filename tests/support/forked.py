"""The command, in a fork of a process that has imported it. The imports are most of what a short command costs."""

import multiprocessing
import os
import subprocess
import sys
import tempfile
from pathlib import Path

_STREAMS = ("stdin", "stdout", "stderr")
_forks = multiprocessing.get_context("forkserver")
# Each fork runs the main script again, which imports pytest.
_forks.set_forkserver_preload(["hostwise._cli.main", "pytest", __name__])


def forked_hostwise(*arguments, cwd, expect=0, input=""):
    """As `tests.support.fleet.hostwise`, but its streams are files, and it ends without running `atexit` hooks."""
    with tempfile.TemporaryDirectory() as streams:
        Path(streams, "stdin").write_text(input)
        process = _forks.Process(target=_command, args=([*map(str, arguments)], cwd, dict(os.environ), streams))
        process.start()
        try:
            process.join(120)
        finally:
            process.kill()
        output = [Path(streams, name).read_text() for name in _STREAMS[1:]]
    assert process.exitcode == expect, "\n".join(output)
    return subprocess.CompletedProcess(arguments, process.exitcode, *output)


def _command(arguments, cwd, environment, streams):
    from hostwise.__main__ import main

    for descriptor, name in enumerate(_STREAMS):
        os.dup2(os.open(Path(streams, name), os.O_RDWR | os.O_CREAT), descriptor)
    sys.stdin = open(0)  # noqa: SIM115
    os.environ.clear()
    os.environ.update(environment)
    os.chdir(cwd)
    sys.argv = ["hostwise", *arguments]
    main()
