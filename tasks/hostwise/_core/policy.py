"""Retry policies. tenacity decides; the wait is never slept but becomes a not-before time in Redis."""

import logging
import math
from dataclasses import dataclass

from tenacity import BaseRetrying, RetryAction, RetryCallState, Retrying, stop_after_attempt, wait_exponential

from hostwise._errors import UsageError
from hostwise._model.records import RetryState
from hostwise._settings.model import Policy
from hostwise._settings.values import import_object

log = logging.getLogger("hostwise")

_LONGEST_WAIT = 365 * 86400


@dataclass(frozen=True, slots=True)
class Retry:
    wait: float
    state: RetryState


@dataclass(frozen=True, slots=True)
class CarryOn:
    """Out of retries: the record goes to the list of failures."""


@dataclass(frozen=True, slots=True)
class Halt:
    """Out of retries: the record is kept, and the stage stops."""


def bounded_wait(seconds: float) -> float:
    """Users' code may ask for any number."""
    return 0.0 if math.isnan(seconds) else min(max(seconds, 0.0), _LONGEST_WAIT)


def doubling(settings: Policy) -> Retrying:
    return Retrying(
        stop=stop_after_attempt(settings.max_retries + 1),
        wait=wait_exponential(multiplier=settings.delay, max=settings.max_delay),
    )


class StagePolicy:
    def __init__(self, stage: str, settings: Policy) -> None:
        self._stage = stage
        self.last_resort: CarryOn | Halt = CarryOn() if settings.continue_on_failure else Halt()
        setting = f"policy.{stage}.class"
        factory = import_object(settings.factory, setting) if settings.factory else doubling
        try:
            self._retrying = factory(settings)
        except Exception as error:
            raise UsageError(f"{setting}: {settings.factory} failed: {type(error).__name__}: {error}") from error
        if not isinstance(self._retrying, BaseRetrying):
            raise UsageError(f"{setting}: {settings.factory} must return a tenacity.Retrying")

    def after_failure(self, error: BaseException, state: RetryState | None, now: float) -> Retry | CarryOn | Halt:
        if state is None or state.stage != self._stage:
            state = RetryState(self._stage, failures=0, started=now, waited=0.0)
        try:
            wait = self._ask_tenacity(error, state, now)
        except Exception:
            log.exception("policy.%s.class raised, so this failure is not retried", self._stage)
            wait = None
        if wait is None:
            return self.last_resort
        return Retry(wait, RetryState(self._stage, state.failures + 1, state.started, state.waited + wait))

    def _ask_tenacity(self, error: BaseException, state: RetryState, now: float) -> float | None:
        """Rebuild the call state that tenacity would have in memory, and run its hooks in its own order."""
        retrying = self._retrying
        call = RetryCallState(retrying, fn=None, args=(), kwargs={})
        call.set_exception((type(error), error, error.__traceback__))
        call.attempt_number, call.idle_for = state.failures + 1, state.waited
        call.start_time, call.outcome_timestamp = state.started, now
        if not retrying.retry(call):
            return None
        retrying.after(call)
        call.upcoming_sleep = wait = bounded_wait(float(retrying.wait(call)))
        if retrying.stop(call):
            return None
        if retrying.before_sleep:
            call.next_action = RetryAction(wait)
            retrying.before_sleep(call)
        return wait
