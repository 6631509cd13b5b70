import contextlib
import gzip
import zlib

import pytest

from tests.support.fleet import fleet_of

HANDLERS = {"note": "tests.upkeep.handlers:note"}


@contextlib.contextmanager
def fleet_with(folder, storage, environment=None):
    with fleet_of(folder, workers=0, partitions=2, handlers=HANDLERS, storage=storage) as fleet:
        fleet.start_worker(environment=environment)
        fleet.await_workers(1)
        fleet.await_workers(1, "note")
        yield fleet


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    """On a folder. test_on_s3.py runs some of these tests again."""
    with fleet_with(tmp_path_factory.mktemp("fleet"), {}) as fleet:
        yield fleet


def files_of(fleet, crawl=None):
    """Their sizes, by name."""
    listed = (fleet.state.roots.own.listing(f"{folder}/") for folder in ("warc", "results", "items", "rendered"))
    return {file.name: file.size for files in listed for file in files if not crawl or crawl.id in file.name}


def all_bytes(fleet):
    """Everything in the store and in Redis, unpacked."""
    found = []
    for name, size in files_of(fleet).items():
        data = fleet.state.roots.own.read(name, 0, size)
        found += [name.encode(), gzip.decompress(data) if name.endswith(".gz") else data]
        if name.endswith(".bin"):
            found.append(zlib.decompressobj().decompress(data.partition(b"\n")[2]))
    return b"".join([*found, redis_bytes(fleet.redis.client)])


def redis_bytes(client):
    client.config_set("rdbcompression", "no")
    return b"".join(key + (client.dump(key) or b"") for key in client.scan_iter())
