"""Sends the requests of one fetch. Every one is `adapter.send(PreparedRequest) -> Response`."""

import logging
import sys
from collections.abc import Callable, Mapping
from time import monotonic
from typing import TypeVar
from urllib.parse import unquote

from requests import PreparedRequest, Response
from requests.adapters import BaseAdapter
from requests.hooks import dispatch_hook

from hostwise._http import guard
from hostwise._http.adapter_errors import network_failure
from hostwise._http.adapters import IdleAdapters, close_adapter, is_governed, new_adapter
from hostwise._http.attempt import Attempt, PreparedTooEarly, current_attempt
from hostwise._http.exchange import Exchange, Outgoing
from hostwise._http.failures import StaleConnection, UsersCodeFailed, proxy_refusal
from hostwise._http.fast import FastAdapter, FastResponse
from hostwise._http.hook import apply_hook
from hostwise._http.incoming import AdaptersResponse, Incoming
from hostwise._http.redaction import REDACTED, redacted_body, redacted_error, redacted_head
from hostwise._http.request import Draft, LazyRequest
from hostwise._http.spool import Spool
from hostwise._http.tls import client_context
from hostwise._http.waiting import Alarm, Interrupted
from hostwise._http.writing import request_head
from hostwise._model.records import SAFE_METHODS
from hostwise._trouble import LocalTrouble, own_cause

T = TypeVar("T")

log = logging.getLogger("hostwise")


class Sender:
    """`draft` and `request` are the latest request, before and after the user's edits."""

    draft: Draft
    request: PreparedRequest
    _adapter: BaseAdapter | None = None
    _incoming: Incoming | None = None

    def __init__(self, outgoing: Outgoing, attempt: Attempt, adapters: IdleAdapters) -> None:
        self.attempt = attempt
        self._outgoing, self._adapters, self._options = outgoing, adapters, attempt.options

    def send(self, range_headers: Mapping[str, str] | None = None) -> Incoming:
        """Return once the response's head is read. The earlier response, if any, is closed."""
        attempt = self.attempt
        self._close_response()
        self.draft = Draft(self._outgoing, self._options, range_headers)
        try:
            incoming = self._prepare_and_send()
        except StaleConnection:
            if attempt.sent_head and attempt.sent_head.partition(b" ")[0].decode() not in SAFE_METHODS:
                raise
            self._drop_adapter()  # RFC 9112 §9.3.1
            incoming = self._prepare_and_send(reuse=False)
        self._incoming, attempt.head = incoming, incoming.head
        if incoming.head.status == 407 and attempt.is_forwarded:
            raise proxy_refusal(407)
        return incoming

    def new_exchange(self, incoming: Incoming, max_body: int) -> Exchange:
        """The latest request and its response, with the body yet to be spooled."""
        attempt, draft, head, options = self.attempt, self.draft, incoming.head, self._options
        shown = attempt.sent_head
        may_be_edited = options.before_request or options.adapter != "fast" or options.proxy
        if may_be_edited or draft.has_secret:
            shown = redacted_head(shown, draft, attempt.signature)
        if attempt.signature:  # until it expires, whoever has it can pose as this bot
            shown = shown.replace(attempt.signature["Signature"].encode(), REDACTED.encode())
        return Exchange(
            self._outgoing.url,
            head.status,
            head.headers,
            head.set_cookies,
            shown,
            redacted_body(attempt.sent_body, draft),
            head.raw,
            Spool(folder=options.spool_folder),
            attempt.address,
            attempt.started_at,
            attempt.latency,
            truncated=False,
            max_body=max_body,
            request=self.request,
        )

    def finish(self) -> None:
        """Keep the connection for the next fetch, if the whole response has been read."""
        self._close_response()
        if self._adapter is not None:
            self._adapters.put_back(self.draft.origin, self._adapter)
            self._adapter = None

    def abort(self) -> None:
        try:
            self._close_response()
        finally:
            self._drop_adapter()

    def _prepare_and_send(self, *, reuse: bool = True) -> Incoming:
        attempt = self.attempt
        attempt.may_write = False
        self._prepare()
        if self._options.before_request:
            attempt.prepared_at = monotonic()
        if self._adapter is None:
            # A kept-alive connection may close just as we write, and then nobody knows whether the request arrived.
            may_reuse = reuse and self.request.method in SAFE_METHODS
            self._adapter = self._adapters.take(self.draft.origin if may_reuse else None) or self._new_adapter()
        try:
            return self._send(self._adapter)
        except PreparedTooEarly:
            self._prepare()
            return self._send(self._adapter)

    def _prepare(self) -> None:
        options = self._options
        if options.before_request:
            self.request = self.draft.prepare()
            self.attempt.off_the_clock(self._run_hook)
        else:
            self.request = LazyRequest(self.draft) if options.adapter == "fast" else self.draft.prepare()

    def _run_hook(self) -> None:
        hook, clock = self._options.before_request, self.attempt.clock
        assert hook is not None
        ends_at = clock.now() + self._options.deadline
        try:
            with Alarm(clock, lambda: ends_at - clock.now()):
                apply_hook(self.request, hook, self.draft.origin)
        except Interrupted:
            raise UsersCodeFailed("http.before_request did not return within http.deadline") from None
        except UsersCodeFailed:
            raise
        except Exception as error:
            raise self._users_failure("http.before_request", error) from None

    def _new_adapter(self) -> BaseAdapter:
        try:
            return new_adapter(self._options.adapter)
        except UsersCodeFailed:
            raise
        except Exception as error:
            raise self._users_failure("the http.adapter factory", error) from None

    def _send(self, adapter: BaseAdapter) -> Incoming:
        self.attempt.sent_head, self.attempt.head = b"", None
        if type(adapter) is not FastAdapter:
            self._check_beforehand(adapter)
        return self._supervised(self._call_adapter)

    def _call_adapter(self) -> Incoming:
        attempt, options, request = self.attempt, self._options, self.request
        assert self._adapter is not None
        verify = (options.verify or self.draft.origin.scheme == "http") and (options.ca_bundle or True)
        proxies = {"http": options.proxy, "https": options.proxy} if options.proxy else {}
        timeout = attempt.next_wait()
        response: object = self._adapter.send(request, stream=True, timeout=timeout, verify=verify, proxies=proxies)
        if options.before_request:  # an auth object may answer a challenge, as HTTPDigestAuth does
            response = dispatch_hook(  # type: ignore[no-untyped-call]
                "response", request.hooks, response, stream=True, timeout=timeout, verify=verify, proxies=proxies
            )
        if isinstance(response, FastResponse) and (reader := response.untouched_reader()):
            return reader
        if not isinstance(response, Response):
            raise UsersCodeFailed(f"the adapter returned {type(response).__name__}, not a Response")
        if not attempt.sent_head:
            self._presume_sent(response.request or request)
        return AdaptersResponse(response, attempt, self._supervised)

    def _check_beforehand(self, adapter: BaseAdapter) -> None:
        attempt, options, origin = self.attempt, self._options, self.draft.origin
        if options.proxy:
            guard.check_name(origin.host, options.allow_private)
        if options.ca_bundle and options.verify and origin.scheme == "https":
            client_context(options.ca_bundle, owner="urllib3")  # requests' own error for a bad bundle is a bare OSError
        if is_governed(adapter):
            return
        # An adapter with its own `send` may use connections that we never see, so check what it is likely to dial.
        if options.allow_private is not True and not options.proxy:
            for address in attempt.resolve(origin.host):
                guard.check_address(address, options.allow_private)
        attempt.before_write()
        attempt.may_write = True
        self.request.headers.update(attempt.sign(origin, self.request.headers))

    def _presume_sent(self, request: PreparedRequest) -> None:
        """The adapter used a connection of its own, or none."""
        attempt, origin = self.attempt, self.draft.origin
        attempt.note_answered()
        target = self.draft.target if request.url == origin.url(self.draft.target) else request.path_url
        attempt.sent_head = request_head(request.method or "", target, origin.authority, request.headers)
        attempt.sent_body, attempt.is_forwarded = request.body, bool(self._options.proxy) and origin.scheme == "http"

    def _supervised(self, action: Callable[[], T]) -> T:
        """Run the adapter's code under the attempt's rules, and turn its exceptions into ours."""
        attempt, unrelated = self.attempt, sys.exception()
        token = current_attempt.set(attempt)
        try:
            if type(self._adapter) is FastAdapter and not self._options.before_request:
                return action()  # each of its waits asks the attempt, so it needs no alarm
            with attempt.alarm():
                return action()
        except Interrupted:
            raise attempt.overdue() from None
        except Exception as error:
            failure = network_failure(error, attempt, unrelated)
            raise failure or self._users_failure("the adapter", error) from None
        finally:
            current_attempt.reset(token)

    def _users_failure(self, culprit: str, error: Exception) -> UsersCodeFailed | LocalTrouble:
        if cause := own_cause(error):
            return LocalTrouble(cause)
        options = self._options
        credentials = [*(options.auth or ())[1:], *(_userinfo(options.proxy) if options.proxy else ())]
        shown = redacted_error(error, self.request, self.draft, credentials)
        log.error("%s failed on %s", culprit, self.draft.origin.url(self.draft.target), exc_info=shown)
        return UsersCodeFailed(f"{culprit} raised {type(error).__name__}")

    def _close_response(self) -> None:
        incoming, self._incoming = self._incoming, None
        if incoming is not None:
            incoming.close()

    def _drop_adapter(self) -> None:
        adapter, self._adapter = self._adapter, None
        if adapter is not None:
            close_adapter(adapter)


def _userinfo(url: str) -> tuple[str, str]:
    userinfo = url.rpartition("@")[0].partition("://")[2]
    return userinfo, unquote(userinfo)
