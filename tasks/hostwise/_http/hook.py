"""Applies `http.before_request`, which edits a request as a requests auth object does."""

from collections.abc import Callable

from requests import PreparedRequest
from requests.utils import requote_uri

from hostwise._http.failures import InvalidUrl, UsersCodeFailed
from hostwise._http.origin import Origin, split_url


def apply_hook(
    request: PreparedRequest, hook: Callable[[PreparedRequest], PreparedRequest | None], origin: Origin
) -> None:
    request.prepare_cookies({})  # auth objects expect a jar
    returned: object = hook(request)
    if isinstance(returned, PreparedRequest):
        vars(request).update(vars(returned))
    elif returned is not None:
        raise UsersCodeFailed(f"http.before_request returned {type(returned).__name__}, not a request or None")
    try:
        new_origin, target = split_url(str(request.url))
    except InvalidUrl:
        new_origin, target = split_url(requote_uri(str(request.url)))
    # robots.txt, the pace and the block that were consulted are this origin's.
    new_place = (new_origin.scheme, new_origin.host.lower(), new_origin.port)
    if new_place != (origin.scheme, origin.host, origin.port):
        raise UsersCodeFailed("http.before_request may not change a request's scheme, host or port")
    request.url = origin.url(target)
    if isinstance(request.body, str):
        request.body = request.body.encode()
    request.headers.pop("Content-Length", None)
    if "Transfer-Encoding" not in request.headers:
        request.prepare_content_length(request.body)
