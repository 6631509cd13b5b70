"""One handle on all the parts of the shared state."""

from _hostwise_redis.database import FORMAT_KEY, FORMAT_VERSION, Database, PartitionMismatch, StateError
from hostwise._core.slices import overriding, registered
from hostwise._core.state.bells import HOST_IS_DUE, Bell
from hostwise._core.state.crawls import Crawls
from hostwise._core.state.failures import Failures
from hostwise._core.state.files import Files
from hostwise._core.state.fleet import Fleet
from hostwise._core.state.frontier import Frontier
from hostwise._core.state.hosts import Hosts
from hostwise._core.state.marks import Marks
from hostwise._core.state.memory import Memory
from hostwise._core.state.meters import Meters
from hostwise._core.state.overflow import Overflow
from hostwise._core.state.results import Results
from hostwise._core.state.roots import Roots
from hostwise._core.state.sessions import Sessions
from hostwise._core.state.sites import Sites
from hostwise._core.state.trouble import Trouble
from hostwise._core.state.wakeups import Wakeups
from hostwise._core.state.warcs import Warcs
from hostwise._errors import HostwiseError, UsageError
from hostwise._settings.model import Settings
from hostwise_backoff._inner import Gates, HostRules


class State:
    def __init__(self, settings: Settings, database_class: type[Database] = Database) -> None:
        if settings.redis is None:
            raise UsageError("no Redis is set: give --redis, HOSTWISE_REDIS, or `redis` in hostwise.toml")
        partitions = settings.partitions if "partitions" in settings.model_fields_set else None
        try:
            database = database_class(settings.redis, partitions)
        except PartitionMismatch as error:
            raise UsageError(str(error)) from None
        except StateError as error:
            raise HostwiseError(str(error)) from None
        self.database, self.now = database, database.clock.now
        self.crawls = Crawls(database)
        self.failures = Failures(database, self.crawls)
        self.frontier = Frontier(self)
        self.roots = Roots(database, settings)
        self.files = Files(database, self.roots)
        self.warcs = Warcs(database, self.roots)
        self.results = Results(database, self.crawls, self.files)
        self.overflow = Overflow(self)
        self.memory = Memory(self, settings.storage)
        self.gates = Gates(database)
        self.hosts = Hosts(database)
        self.marks = Marks(database)
        self.meters = Meters(database)
        self.rules = HostRules(database)
        self.sessions = Sessions(database)
        self.sites = Sites(database)
        self.sweep_bell = Bell(database, HOST_IS_DUE)
        self.trouble = Trouble(database, self.memory.trouble)
        self.wakeups = Wakeups(database)
        self.slices = [feature(self, settings) for feature in registered()]
        self.slices_with_stages = overriding(self.slices, "stages_for")
        self.slices_before_commit = overriding(self.slices, "before_commit")
        self.fleet = Fleet(database, self.slices)
        try:
            if database.redis.hmget(FORMAT_KEY, "version", "migrating") != [b"%d" % FORMAT_VERSION, None]:
                from hostwise._core.migration.run import migrate

                migrate(self, settings)
        except BaseException:
            database.close()
            raise

    def before_work(self, crawl_id: str) -> None:
        """Someone from outside is about to give a crawl work."""
        self.memory.require_room()
        for feature in self.slices:
            feature.before_work(crawl_id)
