"""Runs `http.login`. A host has one turn at a time, so it runs once for the whole fleet."""

import logging
from collections.abc import Mapping
from functools import partial

from gevent.lock import Semaphore
from msgspec.structs import replace

from hostwise._frontier.entries import checked_headers
from hostwise._net.exchange import Outgoing
from hostwise._policy import Retry, StagePolicy
from hostwise._settings.per_host import HostSettings
from hostwise._settings.secrets import Scrubber
from hostwise._state.leases import LeaseLost
from hostwise._state.logins import Login, Logins
from hostwise._trouble import own_cause
from hostwise._turn.blocking import Blocker
from hostwise._turn.cookies import SharedCookies
from hostwise._turn.login_session import LoginSession
from hostwise._turn.other_hosts import OtherHostNotDue, OtherHosts
from hostwise._turn.pacing import HandBack, Pacing
from hostwise._turn.requester import Reply, Requester
from hostwise._web.urls import host_of, origin_of
from hostwise_backoff._inner import REDIS_ERRORS, Signal

log = logging.getLogger("hostwise")


class StillLoggedOut(Exception):
    """What the retry policy sees when a login raised nothing, and yet opened no page."""


class HostLogin:
    def __init__(
        self,
        name: str,
        host: HostSettings,
        *,
        logins: Logins,
        policy: StagePolicy,
        scrub: Scrubber,
        pacing: Pacing,
        blocker: Blocker,
        requester: Requester,
        other_hosts: OtherHosts,
        cookies: SharedCookies,
    ) -> None:
        self._name, self._host, self._logins, self._policy, self._scrub = name, host, logins, policy, scrub
        self._pacing, self._blocker, self._requester = pacing, blocker, requester
        self._other_hosts, self._cookies = other_hosts, cookies
        self._login: Login | None = None
        self._one_at_a_time = Semaphore()

    def headers(self, url: str, crawl_id: str) -> dict[str, str] | None:
        """The headers of the current login, which is made if there is none. Each login has a dict of its own.

        A host that was logged in to over https gets neither them nor the password over http, so that is None.
        """
        with self._one_at_a_time:
            login = self._login = self._login or self._logins.read(self._name)
            if url.startswith("http:") and (login.origin or "").startswith("https:"):
                return None
            return self._log_in(origin_of(url), crawl_id, login) if login.headers is None else login.headers

    def accepted(self, headers: dict[str, str]) -> None:
        if self._login and self._login.headers is headers and not self._login.has_worked:
            self._save(replace(self._login, has_worked=True, retry=None))

    def rejected(self, headers: dict[str, str]) -> None:
        """Requests that were in flight together are all rejected, and must cost one login."""
        if self._login and self._login.headers is headers:
            if self._login.has_worked:
                self._save(Login(origin=self._login.origin))
            else:
                self._failed(self._login, StillLoggedOut(), "pages still say that we are logged out")

    def _log_in(self, origin: str, crawl_id: str, previous: Login) -> dict[str, str]:
        assert self._host.login is not None
        self._pacing.approach()
        session = LoginSession(origin, partial(self._send, crawl_id))
        try:
            # A login cannot be taken up again half-way, so it keeps the turn through gaps of any length.
            with self._pacing.uninterrupted():
                returned = self._host.login(session)
            headers = dict(checked_headers(returned)) if isinstance(returned, Mapping) else {}
        except (HandBack, LeaseLost, *REDIS_ERRORS):
            raise
        except OtherHostNotDue as other:
            self._pacing.hold_off(other.wait)
            self._pacing.end(f"its login waits: {other}")
            raise HandBack from None
        except Exception as error:
            if own_cause(error):
                raise
            if not self._pacing.ended_because:
                log.exception("http.login raised for %s", self._name)
                self._failed(previous, error, self._scrub.describe(error))
            raise HandBack from None
        if self._pacing.ended_because:  # it was throttled, say, so what it got may be no login
            raise HandBack
        self._cookies.keep(f"{origin}/", session.set_cookie_lines())
        self._save(Login(headers, retry=previous.retry, origin=origin))
        log.info("logged in to %s", self._name)
        return headers

    def _send(self, crawl_id: str, outgoing: Outgoing) -> Reply:
        if host_of(outgoing.url) == self._name:
            return self._requester.login_step(outgoing, crawl_id, max_body=self._host.http.max_body)
        return self._other_hosts.send(outgoing, max_body=self._host.http.max_body)

    def _failed(self, login: Login, error: Exception, reason: str) -> None:
        """Pause the host for the waits of `policy.fetch`, and by the backoff curve once those are used up."""
        step = self._policy.after_failure(error, login.retry, self._pacing.now())
        self._save(Login(retry=step.state if isinstance(step, Retry) else login.retry, origin=login.origin))
        self._blocker.block(Signal(f"http.login failed: {reason}", step.wait if isinstance(step, Retry) else None))

    def _save(self, login: Login) -> None:
        self._login = login
        self._logins.save(self._name, login)
