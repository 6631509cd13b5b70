"""Whatever goes wrong in a turn ends it. What it has not committed stays queued."""

import logging
from collections.abc import Callable

from _hostwise_redis.connecting import REDIS_ERRORS
from hostwise._core.state.frontier import CrawlDeleted
from hostwise._core.state.leases import LeaseLost
from hostwise._core.turn.ending import Ending, HandBack
from hostwise._core.turn.own_trouble import OwnTrouble
from hostwise._core.turn.pacing import Pacing
from hostwise._core.turn.redis_retry import RedisRetry
from hostwise._settings.secrets import Scrubber
from hostwise._trouble import own_cause

log = logging.getLogger("hostwise")

_PAUSE_AFTER_A_FAULT = 60.0


class Mishaps:
    def __init__(
        self, host: str, ending: Ending, pacing: Pacing, retry: RedisRetry, trouble: OwnTrouble, scrub: Scrubber
    ) -> None:
        self.has_lost_lease = False
        self._host, self._ending, self._pacing = host, ending, pacing
        self._retry, self._trouble, self._scrub = retry, trouble, scrub

    def guard(self, action: Callable[[], None]) -> None:
        try:
            action()
        except HandBack:
            pass
        except LeaseLost:
            self.lose_lease()
        except CrawlDeleted:
            self._ending.end("crawl deleted")
        except REDIS_ERRORS as error:
            self._retry.note_outage()
            self._ending.end(f"Redis failed: {self._scrub(str(error))}")
        except Exception as error:
            if cause := own_cause(error):
                self._ending.end(f"the worker's own trouble: {cause}")
                self._pacing.hold_off(self._trouble.note(cause))
            else:
                log.exception("the turn on %s raised", self._host)
                self._ending.end(self._scrub.describe(error))
                self._pacing.hold_off(_PAUSE_AFTER_A_FAULT)

    def lose_lease(self) -> None:
        self.has_lost_lease = True
        self._ending.end("lease lost")
