"""What is deleted from the embedded state leaves its disk."""

import secrets
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from hostwise import HostwiseError
from hostwise._settings.model import Settings
from hostwise._worker.deployment import Deployment


def open_deployment(**settings):
    return closing(Deployment(Settings(**settings), create=True))


@pytest.fixture
def deployment(tmp_path):
    with open_deployment(out=str(tmp_path)) as deployment:
        deployment.state.database.redis.config_set("rdbcompression", "no")  # so that a search finds what is there
        yield deployment


def store_secret(deployment):
    secret = secrets.token_hex(16)
    deployment.state.database.redis.set(secret[:8], secret)
    assert holders(deployment, secret)
    return secret


def holders(deployment, secret):
    files = (path for path in deployment.server.folder.rglob("*") if path.is_file())
    return [path for path in files if secret.encode() in path.read_bytes()]


def test_a_deleted_secret_leaves_every_file_and_the_rest_survives_a_restart(tmp_path):
    with open_deployment(out=str(tmp_path)) as deployment:
        redis, folder = deployment.state.database.redis, deployment.server.folder
        secret, kept = store_secret(deployment), store_secret(deployment)
        (part,) = holders(deployment, secret)
        for left_behind in ("appendonly.aof.1.incr.aof.20250101T000000.damaged", "temp-rewriteaof-1.aof"):
            shutil.copy(part, folder / left_behind)
        if part.parent != folder:
            shutil.copy(part, part.with_name("appendonly.aof.0.incr.aof"))
        redis.delete(secret[:8])
        deployment.forget_history()
        assert holders(deployment, secret) == []
        later = store_secret(deployment)
    with open_deployment(out=str(tmp_path)) as deployment:
        assert deployment.state.database.redis.mget(kept[:8], later[:8]) == [kept.encode(), later.encode()]


def test_a_rewrite_that_began_before_the_deletion_does_not_count(deployment):
    redis, secret = deployment.state.database.redis, store_secret(deployment)
    redis.config_set("rdb-key-save-delay", 300_000 // redis.dbsize())
    redis.pipeline(transaction=False).bgrewriteaof().delete(secret[:8]).execute()
    with ThreadPoolExecutor(2) as pool:
        for call in [pool.submit(deployment.forget_history) for _ in range(2)]:
            call.result()
    assert holders(deployment, secret) == []


def test_a_process_that_has_only_the_url_can_do_it(deployment, tmp_path):
    secret = store_secret(deployment)
    with open_deployment(redis=deployment.server.url, out=str(tmp_path / "elsewhere")) as guest:
        guest.state.database.redis.delete(secret[:8])
        guest.forget_history()
    assert holders(deployment, secret) == []


def test_a_server_that_no_state_folder_names_is_left_alone(deployment):
    secret = store_secret(deployment)
    (deployment.server.folder / "socket").unlink()
    deployment.state.database.redis.delete(secret[:8])
    deployment.forget_history()
    assert holders(deployment, secret)


def test_a_rewrite_that_fails_is_an_error(deployment):
    parts = deployment.server.folder / "appendonlydir"
    if not parts.is_dir():
        pytest.skip("Redis 6 has a single file")
    (parts / "appendonly.aof.2.base.rdb").mkdir()  # where the new file is to go
    with pytest.raises(HostwiseError, match="what was deleted is still in the files of"):
        deployment.forget_history()
