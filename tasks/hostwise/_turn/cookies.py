"""A turn's view of the cookie jar that the fleet shares for a registered domain."""

from collections.abc import Iterable

from hostwise._net.cookies import CookieJar
from hostwise._state.state import State
from hostwise._turn.redis_retry import RedisRetry
from hostwise._web.urls import registered_domain


class SharedCookies:
    def __init__(self, state: State, retry: RedisRetry, host: str, *, is_enabled: bool) -> None:
        self._sites, self._now, self._retry, self._host, self._is_enabled = (
            state.sites,
            state.now,
            retry,
            host,
            is_enabled,
        )
        self._jar: CookieJar | None = None

    def header(self, url: str, *, reload: bool = False) -> str | None:
        return self._loaded(reload).header(url, self._now()) if self._is_enabled else None

    def keep(self, url: str, set_cookies: Iterable[str], *, sent: str | None = None) -> bool:
        """Return whether there is now a cookie that the request did not have."""
        if not self._is_enabled:
            return False
        if changes := self._loaded(False).update(url, set_cookies, self._now()):
            self._retry(lambda: self._sites.save_cookies(registered_domain(self._host), changes))
        # Another connection may have been given the same cookie a moment earlier.
        return bool(changes) or self.header(url) != sent

    def _loaded(self, reload: bool) -> CookieJar:
        if self._jar is None or reload:
            self._jar = CookieJar(self._sites.cookies(registered_domain(self._host)))
        return self._jar
