"""A real S3 server, SeaweedFS, on loopback."""

import atexit
import contextlib
import functools
import json
import os
import socket
import tempfile
import uuid
from dataclasses import dataclass, replace
from pathlib import Path

import psutil
import pytest

from tests.support.processes import eventually, is_listening, running
from tests.support.programs import require_program

_GRPC_OFFSET = 10_000
_KEY, _SECRET = "test-access-key", "test-secret-key"


@dataclass(frozen=True)
class S3Server:
    endpoint: str
    bucket: str
    environment: dict[str, str]  # for boto3: explicit keys, and no look-up of instance metadata or the user's files


def s3_bucket():
    """A new bucket, on the one server that all of this process's tests share."""
    server = replace(_shared_server(), bucket=f"crawls-{uuid.uuid4().hex[:8]}")
    _create_bucket(server)
    return server


@functools.cache
def _shared_server():
    stack = contextlib.ExitStack()
    atexit.register(stack.close)
    return stack.enter_context(s3_server(stack.enter_context(tempfile.TemporaryDirectory(prefix="hostwise-s3-"))))


@contextlib.contextmanager
def s3_server(folder):
    """A server of the caller's own. It takes seconds to start, so tests use `s3_bucket`."""
    for tries_left in reversed(range(5)):
        with _started(Path(folder) / str(tries_left)) as (server, process):
            # After a race at its start, SeaweedFS 4.18 sends itself messages for ever, with all the CPU that it gets.
            if tries_left and psutil.Process(process.pid).cpu_percent(1.5) > 15:
                continue
            _create_bucket(server)
            yield server
            return


@contextlib.contextmanager
def _started(folder):
    weed = require_program("weed")
    folder.mkdir(parents=True, exist_ok=True)
    identity = {"name": "tests", "credentials": [{"accessKey": _KEY, "secretKey": _SECRET}], "actions": ["Admin"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    ports = _free_ports()
    command = [
        *(weed, "server", "-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false"),
        *("-master.raftHashicorp", "-master.electionTimeout=1s", "-master.volumeSizeLimitMB=256"),
        *("-volume.max=32", "-volume.minFreeSpace=0", "-volume.preStopSeconds=0"),
        *("-s3", "-s3.config=s3.json", "-s3.ip.bind=127.0.0.1", "-s3.port.iceberg=0"),
        *(f"-{part}.port={port}" for part, port in ports.items()),
    ]
    server = S3Server(
        f"http://127.0.0.1:{ports['s3']}",
        "crawls",
        {
            "AWS_ACCESS_KEY_ID": _KEY,
            "AWS_SECRET_ACCESS_KEY": _SECRET,
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
            "NO_PROXY": "127.0.0.1",
            "no_proxy": "127.0.0.1",
        },
    )
    log = folder / "weed.log"
    # One volume is enough. The default is seven, and writes wait for them until well after the leader election.
    environment = os.environ | {"WEED_MASTER_VOLUME_GROWTH_COPY_1": "1"}
    with (
        log.open("wb") as output,
        running(command, cwd=folder, env=environment, stdout=output, stderr=output) as process,
    ):
        try:
            eventually(lambda: process.poll() is not None or is_listening(ports["s3"]), timeout=90)
            assert process.poll() is None, log.read_text()[-2000:]
            yield server, process
        finally:
            process.kill()  # A graceful stop takes many seconds, for data that nobody wants.
            for port in [*ports.values(), *(port + _GRPC_OFFSET for port in ports.values())]:
                for leftover in Path("/tmp").glob(f"seaweedfs-*-{port}.sock"):
                    leftover.unlink(missing_ok=True)


def _free_ports():
    """Each part listens for HTTP on its port, and for gRPC 10000 above it."""
    ports = {}
    with contextlib.ExitStack() as held:
        for part in ("s3", "master", "volume", "filer"):
            while part not in ports:
                grpc = held.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1]
                with contextlib.suppress(OSError):
                    held.enter_context(socket.create_server(("127.0.0.1", grpc - _GRPC_OFFSET)))
                    ports[part] = grpc - _GRPC_OFFSET
    return ports


def _create_bucket(server):
    import boto3
    from botocore.exceptions import ClientError

    with pytest.MonkeyPatch.context() as patch:
        for name, value in server.environment.items():
            patch.setenv(name, value)
        client = boto3.Session().client("s3", endpoint_url=server.endpoint)
        client.create_bucket(Bucket=server.bucket)

        def takes_writes():
            with contextlib.suppress(ClientError):
                return client.put_object(Bucket=server.bucket, Key="ready", Body=b"?" * 4096)

        # After its first write, a new master stalls the next for 13 s while it warms up. Let no test meet that.
        for _ in range(2):
            eventually(takes_writes, timeout=60)
        client.delete_object(Bucket=server.bucket, Key="ready")
