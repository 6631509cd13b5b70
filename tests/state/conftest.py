import pytest

from hostwise._core.state import leases
from hostwise._model.records import Verdict
from tests.support.fleet import fleet_of
from tests.support.processes import eventually


class Bench:
    """A deployment of one partition with no worker. The test takes the turns."""

    def __init__(self, fleet):
        self.fleet, self.state, self.redis = fleet, fleet.state, fleet.redis.client
        self.prefix = self.state.database.prefixes[0]

    def wakeups(self):
        return self.state.wakeups.sweep([0], patience=600)[0]

    def acquire(self, wakeup):
        return leases.Lease.acquire(self.state, wakeup.host, wakeup.generation, 60)

    def lease(self):
        [wakeup] = eventually(self.wakeups)
        return self.acquire(wakeup)

    def fetch(self, lease, most=10**6):
        """End the host's URLs as fetched, one by one. Returns their paths, in order."""
        paths, shown = [], lease.peek(1)
        while shown and len(paths) < most:
            paths.append("/" + shown[0].entry.url.split("/", 3)[3])
            shown = lease.commit([leases.end(shown[0], Verdict("fetched"))], then_peek=1)
        return paths

    def commands(self):
        """How many commands Redis has run, those of scripts included."""
        return sum(stats["calls"] for stats in self.redis.info("commandstats").values())


@pytest.fixture(scope="module")
def idle_fleet(tmp_path_factory):
    with fleet_of(tmp_path_factory.mktemp("fleet"), workers=0, partitions=1) as fleet:
        yield fleet


@pytest.fixture
def bench(idle_fleet):
    client = idle_fleet.redis.client
    if keys := client.keys("hw1:*"):
        client.delete(*keys)
    return Bench(idle_fleet)
