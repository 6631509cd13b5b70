"""Who a request says that it is: which cookies, credentials and login go with it."""

from collections.abc import Iterable
from dataclasses import dataclass

from requests.structures import CaseInsensitiveDict

from hostwise._core.frontier.rules import CrawlRules
from hostwise._core.state.sessions import Session
from hostwise._core.state.state import State
from hostwise._core.turn.login import CrawlLogin, HostLogin, LoginKeeper, LoginTools
from hostwise._core.turn.redis_retry import RedisRetry
from hostwise._model.credentials import Login, has_credentials
from hostwise._model.records import Entry, Role, Sent
from hostwise._web.urls import origin_of


@dataclass(slots=True)
class Identity:
    headers: dict[str, str] | None = None  # secret, all of them
    cookie: str | None = None
    is_anonymous: bool = False  # it goes without the secrets that the settings give its host
    since: float = 0.0  # a copy from before this time was fetched as someone else
    session: Session | None = None  # keeps the cookies of its answer
    keeper: LoginKeeper | None = None
    login: Login | None = None


class Identities:
    """For the requests of one turn."""

    def __init__(self, state: State, retry: RedisRetry, tools: LoginTools) -> None:
        self._state, self._retry, self._tools, self._host_secrets = state, retry, tools, tools.host_secrets
        self._host_login = HostLogin(tools, state.sessions) if tools.host.login else None
        self._has_host_secrets, self._plain = tools.host.has_secrets, dict[str, Session]()
        self._by_origin: dict[tuple[str, float, str], Session] = {}
        self._by_name: dict[tuple[str, float, str], Session] = {}
        self._crawl_logins: dict[Session, CrawlLogin] = {}

    def of(self, entry: Entry, crawl: CrawlRules) -> Identity:
        """Logs in if that is needed. Raises `LoginFailed` if the crawl's own login does not work."""
        if session := self._empty_session(entry, crawl):
            return Identity(session=session if self._keeps_cookies(session, crawl) else None)
        own = {} if entry.headers is None else self._state.frontier.headers_of(crawl.id, entry)
        is_anonymous = entry.sent == Sent.ANONYMOUSLY or self._host_secrets.are_withheld(entry.url, crawl.id)
        # A request with credentials of its own gets none of the crawl's. Headers that a rendered page's script sets do
        # not count as such, because a browser would send the cookies too.
        if entry.sent >= Sent.ON_ITS_OWN or (own and entry.role != Role.SUBREQUEST and has_credentials(own)):
            return Identity(own or None, is_anonymous=is_anonymous)

        session = self._session(entry.url, crawl)
        identity = Identity(is_anonymous=is_anonymous, since=crawl.spec.authorized_at if session.credentials else 0.0)
        if keeper := self._keeper(session, is_anonymous):
            identity.keeper, identity.login = keeper, keeper.current(entry.url, crawl)
        if entry.sent == Sent.AS_CRAWL and self._keeps_cookies(session, crawl, identity.login):
            if login := identity.login:
                self._retry(lambda: session.adopt("login", login.serial, f"{login.origin}/", login.cookies))
            # On a redirect, another host of the domain, on another worker, may just have set a cookie.
            identity.session, identity.cookie = session, session.cookie_header(entry.url, reload=bool(entry.redirects))
        if own or session.credentials or identity.login:
            headers = CaseInsensitiveDict(session.credentials.headers if session.credentials else {})
            headers.update((identity.login and identity.login.headers) or {})
            headers.update(own)
            identity.cookie = "; ".join(filter(None, (identity.cookie, headers.pop("Cookie", None)))) or None
            identity.headers = dict(headers)
        return identity

    def keep_cookies(self, identity: Identity, url: str, set_cookies: Iterable[str]) -> bool:
        """Return whether there is now a cookie that the request did not have."""
        if (session := identity.session) is None:
            return False
        # Another connection may have been given the same cookie a moment earlier.
        return self._retry(lambda: session.keep(url, set_cookies)) or session.cookie_header(url) != identity.cookie

    def is_public(self, entry: Entry, crawl: CrawlRules) -> bool:
        """Whether any crawl would send the very same request now, so that its answer holds for them all."""
        if self._empty_session(entry, crawl):
            return not entry.is_personal
        if entry.is_personal or self._host_secrets.are_withheld(entry.url, crawl.id):
            return False
        return self._session(entry.url, crawl).is_blank(entry.url)

    def is_authorized(self, url: str, crawl: CrawlRules) -> bool:
        return bool(crawl.spec.authorized_at) and self._session(url, crawl).credentials is not None

    def _empty_session(self, entry: Entry, crawl: CrawlRules) -> Session | None:
        """The fast path: return the host's jar if the request gets no cookies, credentials or login. Otherwise None."""
        if self._has_host_secrets or crawl.spec.authorized_at or entry.headers is not None or entry.sent:
            return None
        if (session := self._plain.get(crawl.id)) is None:
            session = self._plain[crawl.id] = self._session(entry.url, crawl)
        return None if entry.redirects or session.jar() else session

    def _session(self, url: str, crawl: CrawlRules) -> Session:
        key = (crawl.id, crawl.spec.authorized_at, origin_of(url))
        if (session := self._by_origin.get(key)) is None:
            session = self._state.sessions.open(crawl.spec, url)
            session = self._by_origin[key] = self._by_name.setdefault((*key[:2], session.name), session)
        return session

    def _keeps_cookies(self, session: Session, crawl: CrawlRules, login: Login | None = None) -> bool:
        is_wanted = crawl.options.cookies or login is not None
        return (is_wanted and self._tools.host.http.cookies) or session.credentials is not None

    def _keeper(self, session: Session, is_anonymous: bool) -> LoginKeeper | None:
        """A crawl that has credentials of its own does not also get the operator's login."""
        if session.credentials is None:
            return None if is_anonymous else self._host_login
        if session.credentials.login and session not in self._crawl_logins:
            self._crawl_logins[session] = CrawlLogin(self._tools, session)
        return self._crawl_logins.get(session)
