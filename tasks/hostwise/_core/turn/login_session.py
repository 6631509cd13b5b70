"""The `requests.Session` that a user's login function gets."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import requests
from requests.adapters import BaseAdapter
from requests.structures import CaseInsensitiveDict

from hostwise._core.turn.requester import Reply
from hostwise._http.exchange import Outgoing
from hostwise._http.failures import FetchError
from hostwise._web.urls import host_of, normalize, origin_of, resolve, target_of


class LoginSession(requests.Session):
    """Sends through `send_paced`, with the crawler's own headers. URLs may be relative to `origin`."""

    def __init__(self, origin: str, send_paced: Callable[[Outgoing], Reply]) -> None:
        super().__init__()
        self.origin, self._send_paced = origin, send_paced
        self.headers, self.trust_env = CaseInsensitiveDict(), False
        self.forms: list[str] = []  # where it has posted to, and the pages that it read just before; without queries
        self._last_page: str | None = None
        self._origins_headers: Mapping[str, str] = {}
        for scheme in ("http://", "https://"):
            self.mount(scheme, _Adapter(self._send_one))

    def show_origin(self, headers: Mapping[str, str], cookies: Mapping[str, str]) -> None:
        """Send these too, but only to `origin`: a form may stand behind a gateway of its own."""
        pairs = "; ".join(f"{name}={value}" for name, value in cookies.items())
        self._origins_headers = {**headers, "Cookie": pairs} if pairs else headers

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
                scope += "; Secure" if cookie.secure or self.origin.startswith("https:") else ""
                scope += "; HttpOnly" if any(map(cookie.has_nonstandard_attr, ("HttpOnly", "httponly"))) else ""
                yield f"{cookie.name}={cookie.value or ''}; Path={cookie.path or '/'}{scope}"

    def _send_one(self, request: requests.PreparedRequest) -> requests.Response:
        url = normalize(str(request.url))
        body = request.body.encode() if isinstance(request.body, str) else request.body
        if not isinstance(body, bytes | None):
            raise TypeError("a login cannot stream its body: give text, bytes, a form or JSON")
        is_downgrade = self.origin.startswith("https:") and url.startswith("http:")
        if is_downgrade and body:
            raise requests.ConnectionError(f"a login over https does not post to {origin_of(url)}", request=request)
        headers = None if is_downgrade else self._headers_for(url, request.headers)
        answer, _ = self._send_paced(Outgoing(url, str(request.method), body, own_headers=headers))
        if isinstance(answer, FetchError):
            raise requests.ConnectionError(str(answer), request=request)
        self._note(url.partition("?")[0], request.method)
        response = answer.response()
        response.request = request
        return response

    def _headers_for(self, url: str, own: Mapping[str, object]) -> dict[str, str]:
        headers = CaseInsensitiveDict(self._origins_headers if origin_of(url) == self.origin else {})
        for name, value in own.items():
            is_joined = name.lower() == "cookie" and name in headers
            headers[name] = f"{headers[name]}; {value}" if is_joined else str(value)
        return dict(headers)

    def _note(self, page: str, method: str | None) -> None:
        if method == "POST":
            self.forms += filter(None, (self._last_page, page))
        # Much else redirects to the home page.
        self._last_page = page if method == "GET" and target_of(page) != "/" else None


class _Adapter(BaseAdapter):
    def __init__(self, send: Callable[[requests.PreparedRequest], requests.Response]) -> None:
        self._send = send

    def send(self, request: requests.PreparedRequest, *args: Any, **kwargs: Any) -> requests.Response:
        return self._send(request)

    def close(self) -> None:
        """The connections are the turn's."""
