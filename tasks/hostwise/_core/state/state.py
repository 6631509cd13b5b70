"""One handle on all the parts of the shared state."""

from hostwise._core.migration.run import migrate
from hostwise._core.state.bells import HOST_IS_DUE, Bell
from hostwise._core.state.crawls import Crawls
from hostwise._core.state.failures import Failures
from hostwise._core.state.fleet import Fleet
from hostwise._core.state.frontier import Frontier
from hostwise._core.state.hosts import Hosts
from hostwise._core.state.marks import Marks
from hostwise._core.state.meters import Meters
from hostwise._core.state.results import Results
from hostwise._core.state.roots import Roots
from hostwise._core.state.sessions import Sessions
from hostwise._core.state.sites import Sites
from hostwise._core.state.trouble import Trouble
from hostwise._core.state.wakeups import Wakeups
from hostwise._errors import HostwiseError, UsageError
from hostwise._handlers.jobs import Jobs
from hostwise._handlers.labels import Labels
from hostwise._render.renderings import Renderings
from hostwise._settings.model import Settings
from hostwise._tickets.finishes import Finishes
from hostwise._tickets.outbox import Outbox
from hostwise._tickets.store import TicketStore
from hostwise._watch.change_log import Changes
from hostwise._watch.store import Watches
from hostwise_backoff._inner import Database, Gates, HostRules, PartitionMismatch, StateError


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
        self.database = database
        self.now = database.clock.now
        self.crawls = Crawls(database)
        self.changes = Changes(database, self.crawls)
        self.failures = Failures(database)
        self.finishes = Finishes(database, self.crawls, self.failures)
        self.fleet = Fleet(database)
        self.frontier = Frontier(database)
        self.gates = Gates(database)
        self.hosts = Hosts(database)
        self.jobs = Jobs(database)
        self.marks = Marks(database)
        self.meters = Meters(database)
        self.outbox = Outbox(database)
        self.roots = Roots(database, settings)
        self.renderings = Renderings(database, self.roots)
        self.results = Results(database, self.crawls, self.roots)
        self.labels = Labels(database, self.results)
        self.rules = HostRules(database)
        self.sessions = Sessions(database)
        self.sites = Sites(database)
        self.sweep_bell = Bell(database, HOST_IS_DUE)
        self.tickets = TicketStore(database)
        self.trouble = Trouble(database)
        self.wakeups = Wakeups(database)
        self.watches = Watches(database)
        try:
            migrate(self, settings)
        except BaseException:
            database.close()
            raise
