"""A real RabbitMQ node on loopback, with a name, a port mapper and folders of its own."""

import contextlib
import os
import signal
import subprocess
from dataclasses import dataclass
from pathlib import Path

from tests.support.processes import eventually, free_port, is_listening, running
from tests.support.programs import TOOLS, require_program

_ERLANG_FLAGS = "+S 1:1 +sbwt none +sbwtdcpu none +sbwtdio none -kernel inet_dist_use_interface {127,0,0,1}"


@dataclass(frozen=True)
class RabbitMq:
    port: int
    environment: dict[str, str]  # under which the rabbitmq-* tools reach this node


@contextlib.contextmanager
def rabbitmq_server(folder, environment, *, command=("rabbitmq-server",), config=""):
    """`environment` gives RABBITMQ_DEFAULT_USER and RABBITMQ_DEFAULT_PASS."""
    # conda-forge's, along with its Erlang. Debian's is older, and switches to the system's user and folders.
    scripts = Path(require_program("rabbitmq-script-wrapper", str(TOOLS))).parent
    folder.mkdir(parents=True, exist_ok=True)
    port, mapper_port = free_port(), free_port()
    (folder / "rabbitmq.conf").write_text(f"listeners.tcp.1 = 127.0.0.1:{port}\n{config}")
    (folder / "plugins").write_text("[].")
    environment = {
        **os.environ,
        **environment,
        "PATH": f"{scripts}{os.pathsep}{os.environ['PATH']}",
        "HOME": str(folder),
        "ERL_AFLAGS": _ERLANG_FLAGS,
        "ERL_EPMD_ADDRESS": "127.0.0.1",
        "ERL_EPMD_PORT": str(mapper_port),
        "RABBITMQ_NODENAME": f"test{port}@localhost",
        "RABBITMQ_DIST_PORT": str(free_port()),
        "RABBITMQ_CONF_ENV_FILE": str(folder / "none"),
        "RABBITMQ_ADVANCED_CONFIG_FILE": str(folder / "none.config"),
        "RABBITMQ_CONFIG_FILE": str(folder / "rabbitmq.conf"),
        "RABBITMQ_ENABLED_PLUGINS_FILE": str(folder / "plugins"),
        "RABBITMQ_MNESIA_BASE": str(folder / "data"),
        "RABBITMQ_LOG_BASE": str(folder),
    }
    log = folder / "output.log"
    with log.open("wb") as output, running([scripts / "epmd"], env=environment):
        # Without a mapper in place, Erlang would start one as a daemon, which outlives the test.
        eventually(lambda: is_listening(mapper_port))
        options = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output, "start_new_session": True}
        process = subprocess.Popen(command, cwd=folder, env=environment, **options)
        try:
            eventually(lambda: process.poll() is not None or is_listening(port), timeout=150, step=0.2)
            assert process.poll() is None, log.read_text()[-2000:]
            yield RabbitMq(port, environment)
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
