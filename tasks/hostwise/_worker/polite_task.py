"""A base class for the tasks of a user's own Celery app. It shares blocks and pace with the crawler."""

import inspect
import random
from dataclasses import asdict, dataclass, replace
from typing import TYPE_CHECKING, Any, NoReturn

from celery import Task
from celery.exceptions import Retry

from _hostwise_redis.database import StateError
from hostwise._errors import UsageError
from hostwise_backoff._inner import (
    Booking,
    ClientPacing,
    HostBlocked,
    HostNotDue,
    Response,
    SharedHosts,
    TaskRun,
    host_name,
    running_task,
)

if TYPE_CHECKING:
    _Task = Task[..., Any]
else:
    _Task = Task

_HEADER = "hostwise_waiting"
_LONGEST_ETA = 120.0
_REDIS_OUTAGE_PAUSE = 5.0


@dataclass(frozen=True, slots=True)
class _Waiting:
    """What a task takes along in a message header when it is sent again."""

    host: str = ""  # the one that refused, which a redirect may have led to
    place: float = 0.0  # its time in that host's line, on Redis's clock
    reruns: int = 0


class PoliteTask(_Task):
    """Runs its body only when its host may have a request. Until then it sends itself again, with an ETA.

    Options, for `@app.task(base=PoliteTask, ...)` or a subclass:

    - `hosts`: the `SharedHosts`.
    - `max_sleep`: a gap of up to this many seconds before the body is slept through.
    - `max_reruns`: how often a body that ran into a block is started again.
    """

    hosts: SharedHosts | None = None
    max_sleep: float = 1.0
    max_reruns: int = 5
    # Otherwise `autoretry_for=(Exception,)` would spend the task's retries on waiting.
    dont_autoretry_for = (HostNotDue,)

    def url_of(self, *args: Any, **kwargs: Any) -> str:
        """The URL or host name that a call is about: the argument named `url`, or else the first."""
        call = inspect.signature(self.run).bind(*args, **kwargs)
        call.apply_defaults()
        url = call.arguments.get("url", kwargs.get("url", call.args[0] if call.args else None))
        if not isinstance(url, str):
            raise UsageError(f"{self.name} got no URL: name an argument `url`, or override url_of")
        return url

    def report(self, response: Response) -> None:
        """Tell the fleet how the host answered. A throttle ends this run, and the task runs after the block."""
        if blocked := self._shared_hosts()._report(response):
            raise blocked

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        hosts, host, request = self._shared_hosts(), host_name(self.url_of(*args, **kwargs)), self.request
        if request.called_directly or request.is_eager or running_task.get():
            # There is no message to send again.
            return self._run_body(hosts, hosts._book(host), args, kwargs)

        waiting = _Waiting(**(request.headers or {}).get(_HEADER, {}))
        try:
            with hosts._pacing() as pacing:
                booking = self._book(pacing, host, waiting)
        except HostNotDue as refusal:
            self._come_back(refusal, waiting)
        except StateError as error:
            self._send_again(error, _REDIS_OUTAGE_PAUSE, waiting)
        try:
            return self._run_body(hosts, booking, args, kwargs)
        except HostBlocked as refusal:
            if waiting.reruns >= self.max_reruns:
                raise
            self._come_back(refusal, replace(waiting, reruns=waiting.reruns + 1))
        except HostNotDue as refusal:
            self._come_back(refusal, waiting)

    def _shared_hosts(self) -> SharedHosts:
        if not isinstance(self.hosts, SharedHosts):
            raise UsageError(f"{self.name} needs the option hosts=SharedHosts(redis_url)")
        return self.hosts

    def _book(self, pacing: ClientPacing, host: str, waiting: _Waiting) -> Booking:
        # A long wait takes several ETAs. Asking for a new place after each would lengthen the line for ever.
        if (early := waiting.place - pacing.now()) > self.max_sleep:
            if pacing.holds_place(waiting.host, waiting.place):
                raise HostNotDue(waiting.host, early, waiting.place)
            waiting = replace(waiting, place=0.0)
        if waiting.host not in ("", host):
            pacing.check_block(waiting.host)
        if waiting.place:
            try:
                return pacing.book(host, patience=self.max_sleep, block_patience=0)
            except HostNotDue as refusal:
                # The task ahead started late, which should not send this one to the back.
                if refusal.wait < pacing.gap(host) / 2:
                    raise
        return pacing.book(host, patience=self.max_sleep, block_patience=0, queue_up=True)

    def _run_body(self, hosts: SharedHosts, booking: Booking, args: Any, kwargs: Any) -> Any:
        token = running_task.set(TaskRun(hosts._redis_url, booking))
        try:
            return super().__call__(*args, **kwargs)
        finally:
            running_task.reset(token)

    def _come_back(self, refusal: HostNotDue, waiting: _Waiting) -> NoReturn:
        # A block gives no place: it may be lifted, so it is looked at again after each ETA.
        place = 0.0 if isinstance(refusal, HostBlocked) else refusal.until
        self._send_again(refusal, refusal.wait, replace(waiting, host=refusal.host, place=place))

    def _send_again(self, reason: Exception, wait: float, waiting: _Waiting) -> NoReturn:
        """As `Task.retry`, but the count of retries stays as it is."""
        if wait > (longest := self._longest_eta()):
            wait = longest * random.uniform(0.8, 1.0)
        headers = {**(self.request.as_execution_options()["headers"] or {}), _HEADER: asdict(waiting)}
        signature = self.signature_from_request(countdown=wait, headers=headers)
        signature.apply_async()
        raise Retry(exc=reason, when=round(wait, 3), sig=signature)  # type: ignore[arg-type]

    def _longest_eta(self) -> float:
        """A broker delivers a message again, and the task runs twice, if its ETA outlasts the visibility timeout."""
        timeout = (self.app.conf.broker_transport_options or {}).get("visibility_timeout")
        return min(_LONGEST_ETA, float(timeout) / 4) if timeout else _LONGEST_ETA
