"""A tenacity wait strategy that lasts until the host may be asked again."""

from collections.abc import Callable
from typing import Any

from tenacity import RetryCallState, wait_exponential
from tenacity.wait import wait_base

from _hostwise_redis.database import StateError
from hostwise_backoff._refusals import HostNotDue
from hostwise_backoff._shared import SharedHosts

_DOUBLING = wait_exponential(max=300)


class wait_for_host(wait_base):  # noqa: N801 - named as tenacity names its strategies
    """Report the failed attempt's response, then wait out the host's shared block and pace.

    The host comes from the attempt's exception or result. A failure that is no throttle also waits at least
    as long as `otherwise` says.
    """

    def __init__(self, hosts: SharedHosts, *, otherwise: Callable[[RetryCallState], float] = _DOUBLING) -> None:
        if not isinstance(hosts, SharedHosts):
            raise TypeError(f"expected a SharedHosts, not {type(hosts).__name__}")
        self._hosts, self._otherwise = hosts, otherwise

    def __call__(self, retry_state: RetryCallState) -> float:
        attempt = retry_state.outcome
        outcome = None if attempt is None else attempt.exception() if attempt.failed else attempt.result()
        if isinstance(outcome, HostNotDue):
            return outcome.wait
        response: Any = getattr(outcome, "response", outcome)
        if hasattr(response, "status_code"):
            url, is_signal = response.url, self._hosts.report(response)
        else:
            url, is_signal = getattr(getattr(outcome, "request", None), "url", None), False
        try:
            due_in = self._hosts.due_in(str(url)) if url else 0.0
        except (StateError, ValueError):
            # Raising here would hide the attempt's own error.
            return self._otherwise(retry_state)
        return due_in if is_signal else max(due_in, self._otherwise(retry_state))
