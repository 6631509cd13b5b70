"""A lane is one requests adapter with at most one connection, used by one fetch at a time."""

import sys
from time import monotonic
from typing import Protocol

from requests import PreparedRequest
from requests.adapters import BaseAdapter, HTTPAdapter

from hostwise._net import guard, stock
from hostwise._net.attempt import Attempt, CallbackFailed
from hostwise._net.body import BodySource
from hostwise._net.failures import FetchError
from hostwise._net.fast import FastAdapter, FastRequest
from hostwise._net.foreign import ForeignBody, as_fetch_error
from hostwise._net.options import HttpOptions
from hostwise._net.tls import client_context


class Lane(Protocol):
    def send(self, url: str, attempt: Attempt) -> BodySource:
        """Send the request, and return once the response's head is read."""

    def close(self) -> None: ...


def new_lane(options: HttpOptions) -> Lane:
    match options.adapter:
        case "fast" if not options.proxy:
            return _FastLane()
        case "fast" | "stock":
            return _AdapterLane(stock.StockAdapter(pool_maxsize=1))
        case str(name):
            raise FetchError(f'http.adapter is "{name}", not "fast", "stock" or a factory')
        case factory:
            try:
                adapter = factory()
            except Exception as error:
                raise FetchError(f"the http.adapter factory raised {type(error).__name__}") from error
            if not isinstance(adapter, BaseAdapter):
                raise FetchError("the http.adapter factory did not return a requests adapter")
            return _UsersLane(adapter)


class _FastLane:
    def __init__(self) -> None:
        self._adapter = FastAdapter()

    def send(self, url: str, attempt: Attempt) -> BodySource:
        return self._adapter.send(FastRequest(url, attempt)).reader

    def close(self) -> None:
        self._adapter.close()


class _AdapterLane:
    def __init__(self, adapter: BaseAdapter) -> None:
        self._adapter = adapter
        if isinstance(adapter, HTTPAdapter):
            stock.mend(adapter)

    def send(self, url: str, attempt: Attempt) -> BodySource:
        options, origin = attempt.options, attempt.origin
        if options.proxy:
            guard.check_name(origin.host, options.allow_private)
        if options.ca_bundle and origin.scheme == "https":
            client_context(options.ca_bundle, "urllib3")  # requests' own error for a bad bundle is a bare OSError
        request = PreparedRequest()
        request.prepare_method(attempt.method)
        request.body = attempt.body
        request.prepare_headers(None)
        request.headers.update(attempt.headers.as_dict())
        request.url = f"{origin.scheme}://{origin.authority}{attempt.target}"  # `prepare_url` would re-quote it
        attempt.clear_alarm()
        attempt.set_alarm()
        unrelated = sys.exception()
        token = stock.current_attempt.set(attempt)
        try:
            response = self._adapter.send(
                request,
                stream=True,
                timeout=attempt.next_wait(),
                verify=options.ca_bundle or True,
                proxies={"http": options.proxy, "https": options.proxy} if options.proxy else {},
            )
            if not attempt.request_head:
                attempt.latency = monotonic() - attempt.sent_at
                attempt.request_head = _probable_head(request, attempt)
            return stock.mended_reader(response) or ForeignBody(response, attempt)
        except (FetchError, CallbackFailed):
            raise
        except Exception as error:
            raise as_fetch_error(error, attempt, unrelated) from None
        finally:
            stock.current_attempt.reset(token)

    def close(self) -> None:
        if isinstance(self._adapter, HTTPAdapter):
            stock.close_pools(self._adapter)
        try:
            self._adapter.close()
        except NotImplementedError:  # an adapter that holds nothing may not define it
            return


class _UsersLane(_AdapterLane):
    def send(self, url: str, attempt: Attempt) -> BodySource:
        options = attempt.options
        # An adapter with its own `send` may never open a mended connection, so check what it is likely to dial.
        if options.allow_private is not True and not options.proxy and type(self._adapter).send is not HTTPAdapter.send:
            for address in attempt.resolve(attempt.origin.host):
                guard.check_address(address, options.allow_private)
        attempt.pass_gate()
        attempt.gate_is_open = True
        return super().send(url, attempt)


def _probable_head(request: PreparedRequest, attempt: Attempt) -> bytes:
    fields = {"Host": attempt.origin.authority, **request.headers}
    lines = "".join(f"{name}: {value!s}\r\n" for name, value in fields.items())
    return attempt.headers.redact(
        f"{attempt.method} {attempt.target} HTTP/1.1\r\n{lines}\r\n".encode("latin-1", "replace")
    )
