import gc
import importlib
import sys

import pytest

from tests.support.fleet import fleet_of
from tests.support.redis_server import redis_server

USERS_APP = "tests.tickets.users_app"


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    """A fleet that has joined the user's app, whose own worker has one slot. `shop.users` is that app's module."""
    folder = tmp_path_factory.mktemp("shop")
    with redis_server(folder / "redis") as server, pytest.MonkeyPatch.context() as patch:
        patch.setenv("USERS_REDIS", server.url)
        handlers = {"handler": f"{USERS_APP}:handler"}
        with fleet_of(folder, workers=0, redis=server.url, handlers=handlers) as fleet:
            fleet.users, fleet.redis = importlib.import_module(USERS_APP), server
            own_worker = "-P solo -Q celery,complaints --without-mingle --without-gossip"
            fleet.start_worker("-A", USERS_APP, "--celery", own_worker, environment={"USERS_REDIS": server.url})
            fleet.await_workers(1)
            yield fleet
            fleet.users.crawler.close()
            del sys.modules[USERS_APP]
            gc.collect()  # an AsyncResult unsubscribes when it is collected, and would wait for a Redis that is gone
