import contextlib
import gzip
import zlib

import pytest

from tests.support.fleet import fleet_of
from tests.support.s3 import s3_server

HANDLERS = {"note": "tests.upkeep.handlers:note"}


@contextlib.contextmanager
def fleet_on(store, folder):
    with contextlib.ExitStack() as stack:
        storage = {"shared": store == "shared folder"}
        if store == "S3":
            server, patch = (
                stack.enter_context(s3_server(folder / "s3")),
                stack.enter_context(pytest.MonkeyPatch.context()),
            )
            for name, value in server.environment.items():
                patch.setenv(name, value)
            storage = {"url": f"s3://{server.bucket}/out", "endpoint": server.endpoint}
        fleet = stack.enter_context(fleet_of(folder, workers=0, partitions=2, handlers=HANDLERS, storage=storage))
        fleet.start_worker(environment=server.environment if store == "S3" else None)
        fleet.await_workers(1)
        fleet.await_workers(1, "note")
        yield fleet


@pytest.fixture(scope="module", params=["folder", "S3"])
def fleet(request, tmp_path_factory):
    with fleet_on(request.param, tmp_path_factory.mktemp("fleet")) as fleet:
        yield fleet


def files_of(fleet, crawl=None):
    """Their sizes, by name."""
    listed = (fleet.state.roots.own.listing(f"{folder}/") for folder in ("warc", "results", "items", "rendered"))
    return {file.name: file.size for files in listed for file in files if not crawl or crawl.id in file.name}


def all_bytes(fleet):
    """Everything in the store and in Redis, unpacked."""
    found, client = [], fleet.redis.client
    for name, size in files_of(fleet).items():
        data = fleet.state.roots.own.read(name, 0, size)
        found += [name.encode(), gzip.decompress(data) if name.endswith(".gz") else data]
        if name.endswith(".bin"):
            found.append(zlib.decompressobj().decompress(data.partition(b"\n")[2]))
    client.config_set("rdbcompression", "no")
    return b"".join([*found, *(key + (client.dump(key) or b"") for key in client.scan_iter())])
