"""Every setting, with its default. docs/reference/settings.md explains them."""

from importlib.metadata import version
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from hostwise._errors import UsageError
from hostwise._settings import values
from hostwise._settings.identity import IdentitySettings
from hostwise._settings.render import Render
from hostwise._settings.units import Duration, PositiveDuration, Size
from hostwise._settings.values import Count, Integer, Name, OneOrMany, PositiveCount, Section
from hostwise_backoff._inner import THROTTLE_STATUSES, Curve

SOFTWARE = f"hostwise/{version('hostwise')}"
TURN_STAGES = ("fetch", "links", "store")
DNS_FAILURE = -1

_MINUTE, _HOUR, _DAY = 60.0, 3600.0, 86400.0
_ErrorStatus = Annotated[Integer, Field(ge=400, le=999)]


class Http(Section):
    user_agent: values.UserAgent = SOFTWARE
    timeout: PositiveDuration = 30.0
    deadline: PositiveDuration = 2 * _MINUTE
    max_body: Size = 32 * 2**20
    max_redirects: Annotated[Count, Field(le=100)] = 10
    cookies: bool = True
    headers: dict[values.HeaderName, values.HeaderValue] = Field(default={}, repr=False)
    auth: values.Credentials | None = Field(default=None, repr=False)
    proxy: values.HttpUrl | None = Field(default=None, repr=False)
    ca_bundle: str | None = None
    verify: bool = True
    adapter: values.Adapter = "fast"
    classify: values.ImportPath | None = None
    before_request: values.ImportPath | None = None
    login: values.ImportPath | None = None


class Politeness(Section):
    delay: Duration = 1.0
    connections: Annotated[PositiveCount, Field(le=64)] = 1
    group_by: Literal["host", "domain", "ip"] = "host"
    learn: bool = True


class Backoff(Section):
    status_codes: Annotated[tuple[_ErrorStatus, ...], OneOrMany] = THROTTLE_STATUSES
    base: Duration = _MINUTE
    factor: Annotated[float, Field(ge=1)] = 2.0
    max: Duration = _DAY
    decay: Duration = 30 * _MINUTE
    jitter: Annotated[float, Field(ge=0, le=1)] = 0.1
    max_retry_after: Duration = _DAY
    on_exceptions: bool = False
    url_retries: Count = 5
    give_up_after: PositiveDuration = 3 * _DAY
    wait: values.ImportPath | None = None

    def curve(self) -> Curve:
        wait = values.import_object(self.wait, "backoff.wait") if self.wait else None
        if isinstance(wait, type):
            raise UsageError(f"backoff.wait: {self.wait} is a class; name a strategy, such as wait_fixed(30)")
        return Curve(self.base, self.factor, self.max, self.decay, self.jitter, self.max_retry_after, wait=wait)


class RobotsSettings(Section):
    obey: bool = True
    token: Annotated[str, Field(pattern=r"^[A-Za-z_-][\w.-]*$")] | None = None
    cache: PositiveDuration = _DAY
    max_crawl_delay: Duration = 5 * _MINUTE
    defer: bool = True
    defer_delay: PositiveDuration = 5 * _MINUTE
    defer_retries: Count = 3


class Dead(Section):
    statuses: Annotated[tuple[Integer, ...], OneOrMany] = (404, 410, DNS_FAILURE)
    recheck_after: Duration = _HOUR
    retry_after: Duration = 30 * _DAY

    @model_validator(mode="after")
    def _only_failures(self) -> Self:
        if any(status != DNS_FAILURE and not 400 <= status <= 999 for status in self.statuses):
            raise ValueError("dead.statuses takes statuses from 400 up, and -1 for DNS failure")
        return self


class Quarantine(Section):
    failures: Annotated[PositiveCount, Field(le=1000)] = 10
    window: PositiveDuration = 7 * _DAY
    ttl: PositiveDuration = 14 * _DAY
    patterns: values.Regexes = ()


class Policy(Section):
    """A stage's retry policy. A `class` factory receives one of these."""

    max_retries: Count = 0
    delay: Duration = 5.0
    max_delay: Duration = 5 * _MINUTE
    continue_on_failure: bool = False
    factory: values.ImportPath | None = Field(default=None, alias="class")


_SHIPPED_POLICIES: dict[str, dict[str, Any]] = {
    "fetch": {"max_retries": 3, "delay": 5.0, "max_delay": 5 * _MINUTE, "continue_on_failure": True, "class": None},
    "links": {"max_retries": 0, "continue_on_failure": True, "class": None},
}
_RENDER_POLICY = {"max_retries": 1, "continue_on_failure": True}


class StageSettings(Section):
    concurrency: Annotated[PositiveCount, Field(le=20_000)] | None = None
    partitions: PositiveCount | None = None
    timeout: PositiveDuration = _MINUTE


_UNSET_STAGE = StageSettings()


class HostOverride(Section):
    politeness: Politeness = Politeness()
    backoff: Backoff = Backoff()
    http: Http = Http()
    queue: values.QueueName | None = None


class Dns(Section):
    resolver: values.ImportPath | None = None
    canaries: values.Words = ()


class Storage(Section):
    url: values.S3Url | None = None
    endpoint: values.HttpUrl | None = None
    rotate: Size = 2**30
    shared: bool = False
    results_in_redis: Count = 100_000
    waiting_in_redis: Count = 100_000


class TurnSettings(Section):
    lease: Annotated[Duration, Field(ge=1)] = 15.0
    slice: PositiveDuration = 30.0


class Tickets(Section):
    ttl: PositiveDuration = _DAY


class Flower(Section):
    address: str = "127.0.0.1"
    port: Annotated[Integer, Field(ge=1, le=65535)] = 5555
    auth: values.Credentials | None = Field(default=None, repr=False)
    token: values.Token | None = Field(default=None, repr=False)
    peer_token: values.Token | None = Field(default=None, repr=False)
    api_token: values.Token | None = Field(default=None, repr=False)
    url_prefix: Annotated[str, Field(pattern=r"^/?([A-Za-z0-9_-]+/)*[A-Za-z0-9_-]*$")] = ""


class PeerSettings(Section):
    url: values.HttpUrl
    token: values.Token = Field(repr=False)


class Log(Section):
    level: Literal["debug", "info", "warning", "error"] = "info"
    format: Literal["text", "json"] = "text"


class Settings(Section):
    redis: values.RedisUrl | None = Field(default=None, repr=False)
    broker: values.BrokerUrl | None = Field(default=None, repr=False)
    app: values.AppPath | None = None
    partitions: Annotated[PositiveCount, Field(le=1024)] = 16
    out: Annotated[str, Field(min_length=1)] = "out"
    allow_private: values.PrivateRanges = False
    http: Http = Http()
    politeness: Politeness = Politeness()
    backoff: Backoff = Backoff()
    identity: IdentitySettings = IdentitySettings()
    robots: RobotsSettings = RobotsSettings()
    dead: Dead = Dead()
    quarantine: Quarantine = Quarantine()
    dns: Dns = Dns()
    storage: Storage = Storage()
    turn: TurnSettings = TurnSettings()
    render: Render = Render()
    tickets: Tickets = Tickets()
    flower: Flower = Flower()
    log: Log = Log()
    policy: dict[Name, Policy] = {}
    stage: dict[Name, StageSettings] = {}
    handlers: dict[Name, values.ImportPath] = {}
    options: dict[Name, dict[str, Any]] = Field(default={}, repr=False)
    hosts: dict[str, HostOverride] = {}
    peers: dict[Name, PeerSettings] = {}

    @model_validator(mode="after")
    def _stages_exist(self) -> Self:
        for name in self.handlers:
            if name in (*TURN_STAGES, "default"):
                raise ValueError(f"handlers.{name}: that name is taken by hostwise")
        known = {
            "policy": (*TURN_STAGES, self.render_stage, "default"),
            "stage": ("fetch", self.render_stage),
            "options": (),
        }
        for section, built_in in known.items():
            for name in getattr(self, section):
                if name not in (allowed := (*built_in, *self.handlers)):
                    raise ValueError(f"{section}.{name}: no such stage; there are: {', '.join(allowed) or 'none'}")
        for name, stage in self.stage.items():
            if (stage.partitions or 0) > self.partitions:
                raise ValueError(f"stage.{name}.partitions: expected at most partitions ({self.partitions})")
        if "timeout" in self.stage.get("fetch", StageSettings()).model_fields_set:
            raise ValueError("stage.fetch.timeout: fetching is bounded by http.timeout and http.deadline")
        if "timeout" in self.stage.get(self.render_stage, StageSettings()).model_fields_set:
            raise ValueError(f"stage.{self.render_stage}.timeout: a render is bounded by render.timeout")
        return self

    @model_validator(mode="after")
    def _verifies_by_default(self) -> Self:
        for pattern, http in [("*", self.http), *((pattern, host.http) for pattern, host in self.hosts.items())]:
            if not http.verify and not pattern.strip("*?."):
                raise ValueError('http.verify: false is allowed only for some hosts, under hosts."<pattern>"')
        return self

    @property
    def render_stage(self) -> str:
        """The browser's stage. A handler that is called render keeps its name."""
        return "hostwise-render" if "render" in self.handlers else "render"

    def policy_of(self, stage: str) -> Policy:
        """The stage's own keys, then those that hostwise ships for it, then `policy.default`."""
        default, own = (self.policy.get(name, Policy()) for name in ("default", stage))
        shipped = _RENDER_POLICY if stage == self.render_stage else _SHIPPED_POLICIES.get(stage, {})
        return Policy.model_validate(given(default) | shipped | given(own))

    def concurrency_of(self, stage: str) -> int:
        return self.stage.get(stage, _UNSET_STAGE).concurrency or (1000 if stage == "fetch" else 2)

    def timeout_of(self, stage: str) -> float:
        return self.render.longest if stage == self.render_stage else self.stage.get(stage, _UNSET_STAGE).timeout

    def queue_of(self, stage: str, partition: int) -> str:
        count = self.stage.get(stage, _UNSET_STAGE).partitions or (self.partitions if stage == "fetch" else 1)
        name = {"fetch": "fetch", self.render_stage: "render"}.get(stage, f"handler.{stage}")
        return f"hostwise.{name}.{partition % count}"

    def queues_of(self, stage: str) -> list[str]:
        """The stage's partition queues. Queues that host patterns name are not among them."""
        return list(dict.fromkeys(self.queue_of(stage, partition) for partition in range(self.partitions)))

    def named_queues(self) -> list[str]:
        return sorted({override.queue for override in self.hosts.values() if override.queue})


def given(section: Section) -> dict[str, Any]:
    """Only the keys that someone set."""
    return section.model_dump(exclude_unset=True, by_alias=True)
