"""Runs login functions. A host has one turn at a time, so each runs once for the whole fleet."""

import dataclasses
import logging
import secrets
import traceback
from abc import ABC, abstractmethod
from collections.abc import Mapping
from functools import partial

from gevent.lock import Semaphore
from msgspec.structs import replace

from _hostwise_redis.connecting import REDIS_ERRORS
from hostwise._core.frontier.entries import checked_headers
from hostwise._core.frontier.rules import CrawlRules
from hostwise._core.policy import Retry, StagePolicy
from hostwise._core.state.leases import LeaseLost
from hostwise._core.state.sessions import Session, Sessions
from hostwise._core.turn.blocking import Blocker
from hostwise._core.turn.classify import shows_logout
from hostwise._core.turn.ending import Ending, HandBack
from hostwise._core.turn.host_secrets import HostSecrets
from hostwise._core.turn.login_session import LoginSession
from hostwise._core.turn.other_hosts import OtherHostNotDue, OtherHosts
from hostwise._core.turn.pacing import Pacing
from hostwise._core.turn.requester import Reply, Requester
from hostwise._http.exchange import Exchange, Outgoing
from hostwise._model.credentials import Login
from hostwise._model.records import Entry
from hostwise._settings.per_host import HostSettings
from hostwise._settings.secrets import Scrubber
from hostwise._settings.values import import_object
from hostwise._trouble import own_cause
from hostwise._web.urls import host_of, origin_of
from hostwise_backoff._inner import Signal

log = logging.getLogger("hostwise")

_GIVEN_UP_FOR = 60.0


class StillLoggedOut(Exception):
    """What the retry policy sees when a login raised nothing, and yet opened no page."""


class LoginFailed(Exception):
    """A crawl's own login does not work. Its URLs wait for the next try, or end if `wait` is None."""

    def __init__(self, reason: str, wait: float | None) -> None:
        super().__init__(f"the login failed: {reason}")
        self.wait = wait


@dataclasses.dataclass(frozen=True, slots=True)
class LoginTools:
    """The parts of a turn that a login uses."""

    name: str
    host: HostSettings
    policy: StagePolicy
    scrub: Scrubber
    pacing: Pacing
    ending: Ending
    blocker: Blocker
    requester: Requester
    other_hosts: OtherHosts
    host_secrets: HostSecrets


class LoginKeeper(ABC):
    def __init__(self, tools: LoginTools, scrub: Scrubber) -> None:
        self._tools, self._pacing, self._scrub = tools, tools.pacing, scrub
        self._login: Login | None = None
        self._one_at_a_time = Semaphore()

    def current(self, url: str, crawl: CrawlRules) -> Login | None:
        """The login, which is made if there is none. After one over https, an http URL gets none."""
        with self._one_at_a_time:
            login = self._login = self._login or self._read()
            if url.startswith("http:") and (login.origin or "").startswith("https:"):
                return None
            while self._login.headers is None:
                self._check_may_try(self._login, crawl)
                self._log_in(origin_of(url), crawl.id, self._login)
            return self._login

    def accepted(self, used: Login) -> None:
        if self._login and self._login.serial == used.serial and not self._login.has_worked:
            self._save(replace(self._login, has_worked=True, retry=None))

    def rejected(self, used: Login) -> None:
        """Requests that were in flight together are all rejected, and must cost one login."""
        if self._login and self._login.serial == used.serial:
            if self._login.has_worked:
                self._save(Login(origin=self._login.origin))
            else:
                self._failed(self._login, StillLoggedOut(), "pages still say that we are logged out")

    @abstractmethod
    def is_over(self, used: Login, entry: Entry, answer: Exchange) -> bool:
        """Whether an answer shows that the login has expired, although no classifier has said so."""

    @abstractmethod
    def _read(self) -> Login: ...
    @abstractmethod
    def _write(self, login: Login) -> None: ...
    @abstractmethod
    def _call(self, session: LoginSession) -> object: ...
    @abstractmethod
    def _check_may_try(self, login: Login, crawl: CrawlRules) -> None: ...
    @abstractmethod
    def _failed(self, login: Login, error: Exception, reason: str) -> None: ...

    def _log_in(self, origin: str, crawl_id: str, previous: Login) -> None:
        pacing, ending = self._pacing, self._tools.ending
        pacing.approach()
        session = LoginSession(origin, partial(self._send, crawl_id))
        try:
            # A login cannot be taken up again half-way, so it keeps the turn through gaps of any length.
            with pacing.uninterrupted():
                returned = self._call(session)
            headers = dict(checked_headers(returned)) if isinstance(returned, Mapping) else {}
        except (HandBack, LeaseLost, *REDIS_ERRORS):
            raise
        except OtherHostNotDue as other:
            pacing.hold_off(other.wait)
            ending.end(f"its login waits: {other}")
            raise HandBack from None
        except Exception as error:
            if own_cause(error):
                raise
            if ending.reason:
                raise HandBack from None
            log.error("the login to %s raised\n%s", origin, self._scrub(traceback.format_exc()).rstrip())
            return self._failed(previous, error, self._scrub.describe(error))
        if ending.reason:  # it was throttled, say, so what it got may be no login
            raise HandBack
        cookies, serial = tuple(session.set_cookie_lines()), secrets.token_hex(8)
        forms = tuple(session.forms)
        self._save(Login(headers, retry=previous.retry, origin=origin, serial=serial, cookies=cookies, forms=forms))
        return log.info("logged in to %s", origin)

    def _send(self, crawl_id: str, outgoing: Outgoing) -> Reply:
        tools = self._tools
        outgoing = dataclasses.replace(outgoing, is_anonymous=tools.host_secrets.are_withheld(outgoing.url, crawl_id))
        if host_of(outgoing.url) == tools.name:
            return tools.requester.login_step(outgoing, crawl_id, max_body=tools.host.http.max_body)
        return tools.other_hosts.send(outgoing, crawl_id, max_body=tools.host.http.max_body)

    def _save(self, login: Login) -> None:
        self._login = login
        self._write(login)


class HostLogin(LoginKeeper):
    """`http.login`, which serves every crawl. While it fails, the host is blocked."""

    def __init__(self, tools: LoginTools, sessions: Sessions) -> None:
        super().__init__(tools, tools.scrub)
        self._sessions = sessions

    def is_over(self, used: Login, entry: Entry, answer: Exchange) -> bool:
        return False  # a wrong guess would block the host for every crawl

    def _read(self) -> Login:
        return self._sessions.read_host_login(self._tools.name)

    def _write(self, login: Login) -> None:
        self._sessions.save_host_login(self._tools.name, login)

    def _call(self, session: LoginSession) -> object:
        assert self._tools.host.login
        return self._tools.host.login(session)

    def _check_may_try(self, login: Login, crawl: CrawlRules) -> None:
        """After a failure the turn is over, and the block says when to try again."""

    def _failed(self, login: Login, error: Exception, reason: str) -> None:
        """Pause the host for the waits of `policy.fetch`, and by the backoff curve once those are used up."""
        step = self._tools.policy.after_failure(error, login.retry, self._pacing.now())
        self._save(Login(retry=step.state if isinstance(step, Retry) else login.retry, origin=login.origin))
        wait = step.wait if isinstance(step, Retry) else None
        self._tools.blocker.block(Signal(f"http.login failed: {reason}", wait))


class CrawlLogin(LoginKeeper):
    """The `login` of `Crawl.authorize`. One customer's wrong password holds up no other crawl."""

    def __init__(self, tools: LoginTools, session: Session) -> None:
        assert session.credentials
        super().__init__(tools, tools.scrub.knowing(session.credentials.secret_values()))
        self._session, self._credentials = session, session.credentials

    def is_over(self, used: Login, entry: Entry, answer: Exchange) -> bool:
        # A POST may succeed and still redirect to the login form, as one that logs out does. It must not be sent again.
        return shows_logout(answer, forms=() if entry.is_sent_once else used.forms)

    def _read(self) -> Login:
        return self._session.read_login()

    def _write(self, login: Login) -> None:
        self._session.save_login(login)

    def _call(self, session: LoginSession) -> object:
        given = self._credentials
        assert given.login
        session.show_origin(given.headers, given.cookies)
        return import_object(given.login, "login")(session, dict(given.secrets))

    def _check_may_try(self, login: Login, crawl: CrawlRules) -> None:
        wait = login.not_before - self._pacing.now()
        is_asked_again = login.is_given_up and crawl.spec.renewed_at > login.not_before - _GIVEN_UP_FOR
        if login.failure and wait > 0 and not is_asked_again:
            raise LoginFailed(login.failure, None if login.is_given_up else wait)

    def _failed(self, login: Login, error: Exception, reason: str) -> None:
        step = self._tools.policy.after_failure(error, login.retry, now := self._pacing.now())
        if isinstance(step, Retry):
            self._save(Login(retry=step.state, failure=reason, not_before=now + step.wait))
        else:
            self._save(Login(retry=login.retry, failure=reason, not_before=now + _GIVEN_UP_FOR, is_given_up=True))
