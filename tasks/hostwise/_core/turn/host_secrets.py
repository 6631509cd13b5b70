"""Keeps the secrets in the settings from origins that the user has not named."""

from collections.abc import Callable

from hostwise._core.state.sessions import Sessions
from hostwise._settings.per_host import HostSettings
from hostwise._web.urls import host_of, origin_of, www_twin


class HostSecrets:
    def __init__(self, sessions: Sessions, per_host: Callable[[str], HostSettings]) -> None:
        self._sessions, self._per_host = sessions, per_host
        self._named: set[tuple[str, str]] = set()

    def are_withheld(self, url: str, crawl_id: str) -> bool:
        """Whether a request must go without the secrets that the settings give its host.

        Secrets under a host pattern always go over https. Over http, or if they are set for all hosts, they go only to
        origins that the user has given to the crawl.
        """
        name, is_secure = host_of(url), url.startswith("https:")
        host = self._per_host(name)
        if not host.has_secrets or (is_secure and not host.has_common_credentials):
            return False
        # An origin may be named at any time, so only a yes is remembered.
        if (key := (crawl_id, origin := origin_of(url))) not in self._named:
            # Sites redirect to https and to www as a matter of course.
            hosts = filter(None, (name, www_twin(name))) if origin == f"https://{name}" else ()
            alike = [f"{scheme}://{one}" for one in hosts for scheme in ("http", "https")]
            if self._sessions.has_named_any(crawl_id, [origin, *alike]):
                self._named.add(key)
        return key not in self._named
