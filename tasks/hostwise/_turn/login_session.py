"""The `requests.Session` that a user's login function gets."""

from collections.abc import Callable, Iterator
from typing import Any

import requests
from requests.adapters import BaseAdapter
from requests.structures import CaseInsensitiveDict

from hostwise._net.exchange import Outgoing
from hostwise._net.failures import FetchError
from hostwise._turn.requester import Reply
from hostwise._web.urls import host_of, normalize, resolve


class LoginSession(requests.Session):
    """Sends through `send_paced`, with the crawler's own headers. URLs may be relative to `origin`."""

    def __init__(self, origin: str, send_paced: Callable[[Outgoing], Reply]) -> None:
        super().__init__()
        self.origin = origin
        self.headers, self.trust_env = CaseInsensitiveDict(), False
        for scheme in ("http://", "https://"):
            self.mount(scheme, _PacedAdapter(send_paced))

    def prepare_request(self, request: requests.Request) -> requests.PreparedRequest:
        if "://" not in str(request.url).partition("?")[0]:
            request.url = resolve(f"{self.origin}/", str(request.url))
        return super().prepare_request(request)

    def set_cookie_lines(self) -> Iterator[str]:
        """The session's cookies for its own host, as that host could have set them."""
        host = host_of(f"{self.origin}/")
        for cookie in self.cookies:
            domain = cookie.domain.lstrip(".")
            # http.cookiejar adds ".local" to a name without a dot.
            if domain in ("", host, f"{host}.local") or host.endswith(f".{domain}"):
                scope = f"; Domain={domain}" if cookie.domain_specified else ""
                scope += "; Secure" if cookie.secure else ""
                yield f"{cookie.name}={cookie.value or ''}; Path={cookie.path or '/'}{scope}"


class _PacedAdapter(BaseAdapter):
    def __init__(self, send_paced: Callable[[Outgoing], Reply]) -> None:
        self._send_paced = send_paced

    def send(self, request: requests.PreparedRequest, *args: Any, **kwargs: Any) -> requests.Response:
        body = request.body.encode() if isinstance(request.body, str) else request.body
        if not isinstance(body, bytes | None):
            raise TypeError("a login cannot stream its body: give text, bytes, a form or JSON")
        headers = {name: str(value) for name, value in request.headers.items() if name.lower() != "content-length"}
        answer, _ = self._send_paced(Outgoing(normalize(str(request.url)), str(request.method), body, None, headers))
        if isinstance(answer, FetchError):
            raise requests.ConnectionError(str(answer), request=request)
        response = answer.response()
        response.request = request
        return response

    def close(self) -> None:
        """The connections are the turn's."""
