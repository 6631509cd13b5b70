"""Spools a response's body under the size cap, and resumes it if it breaks off."""

from collections.abc import Callable

from hostwise._http import checking, ranges
from hostwise._http.attempt import CallbackFailed
from hostwise._http.codings import COMPRESSION_SLACK
from hostwise._http.cpu import giving_way
from hostwise._http.exchange import Exchange
from hostwise._http.failures import (
    BrokenOff,
    BrokenResponse,
    DeadlineExceeded,
    FetchError,
    TimedOut,
    TooLarge,
    too_large,
)
from hostwise._http.incoming import Incoming
from hostwise._http.limits import MAX_RESTARTS, MAX_RESUMES
from hostwise._http.sender import Sender
from hostwise._http.spool import MOST_IN_MEMORY
from hostwise._model.records import REDIRECT_STATUSES

_BAD_BODY = (BrokenResponse, TooLarge, TimedOut, DeadlineExceeded)


class Download:
    _resumes = _restarts = 0

    def __init__(
        self, sender: Sender, max_body: int, wants_body: Callable[[int, dict[str, str]], bool] | None, truncate: bool
    ) -> None:
        self._sender, self._max_body, self._wants_body, self._truncate = sender, max_body, wants_body, truncate

    def run(self) -> Exchange:
        incoming = self._sender.send()
        self._asked_for_part = "range" in self._sender.draft.fields
        while True:
            exchange = self._sender.new_exchange(incoming, self._max_body)
            try:
                instead = self._receive(exchange, incoming)
            except BaseException as error:
                if (
                    isinstance(error, _BAD_BODY)
                    and exchange.status in REDIRECT_STATUSES
                    and "location" in exchange.headers
                ):
                    exchange.truncated = True  # a browser goes on without reading it
                    return exchange
                exchange.close()
                raise
            if instead is None:
                return exchange
            exchange.close()
            self._restarts += 1
            incoming = instead

    def _receive(self, exchange: Exchange, incoming: Incoming) -> Incoming | None:
        """Fill in the body, or return the response that takes this one's place."""
        if exchange.status == 206 and not self._asked_for_part:
            # Some caches answer a plain GET with a part that another client asked for.
            part = ranges.part_sent(exchange.headers)
            if part is None or part.start or part.stop != part.total:
                raise BrokenResponse("the server sent only a part of the page, unasked (HTTP 206)")
        if self._wants_body is not None and not self._wants_body(exchange.status, exchange.headers):
            exchange.truncated = True
            return None
        self._refuse_above_cap(incoming.declared_length)
        failure = self._spool(exchange, incoming)
        if failure is None:
            attempt = self._sender.attempt
            checking.check(
                exchange, attempt.surplus, has_length=incoming.declared_length is not None, may_cut=self._truncate
            )
            if attempt.lacks_close_notify and not exchange.truncated:
                exchange.may_be_cut = not checking.shows_its_end(exchange)
            return None
        if checking.is_whole_stream(exchange, may_cut=self._truncate):
            return None
        return self._resume(exchange, incoming.declared_length, failure)

    def _resume(self, exchange: Exchange, total: int | None, failure: FetchError) -> Incoming | None:
        body, validator = exchange.raw_body, ranges.strong_validator(exchange.headers)
        is_plain_get = self._sender.request.method == "GET" and not self._asked_for_part
        if not (validator and is_plain_get and exchange.status == 200) or checking.transfer_codings(exchange):
            raise failure
        start = 0
        while body.size > start and self._resumes < MAX_RESUMES and self._restarts < MAX_RESTARTS:
            start, self._resumes = body.size, self._resumes + 1
            rest = self._send_again({"Range": f"bytes={start}-", "If-Range": validator}, failure)
            if rest.head.status not in (206, 416):
                return rest  # the file has changed, or the host has something else to say
            part = ranges.part_sent(rest.head.headers) if rest.head.status == 206 else None
            if not (part and part.start == start and total in (None, part.total)):
                return self._send_again(headers=None, failure=failure)
            if not ranges.is_same_version(exchange.headers, rest.head.headers):
                return self._send_again(headers=None, failure=failure)
            self._refuse_above_cap(total := part.total)
            exchange.set_cookies += rest.head.set_cookies
            failure = self._spool(exchange, rest) or BrokenOff(f"the body ended after {body.size} of {total} bytes")
            if body.size > part.stop:
                raise BrokenResponse("the server sent more than its Content-Range says")
            if body.size == total or exchange.truncated:
                checking.decode_once(exchange, may_cut=self._truncate)
                return None
        raise failure

    def _send_again(self, headers: dict[str, str] | None, failure: FetchError) -> Incoming:
        try:
            return self._sender.send(headers)
        except CallbackFailed:
            # The caller allows no more requests now. If that did not count as a failure, it could recur for ever.
            raise failure from None

    def _spool(self, exchange: Exchange, incoming: Incoming) -> FetchError | None:
        """Return the failure that broke the body off, if one did."""
        body, limit = exchange.raw_body, self._max_body
        if self._truncate and (exchange.headers.get("content-encoding") or checking.transfer_codings(exchange)):
            limit += COMPRESSION_SLACK
        pieces, is_small = iter(incoming.next_piece, b""), 0 < (incoming.declared_length or 0) <= MOST_IN_MEMORY
        try:
            for piece in pieces if is_small else giving_way(pieces):  # a fast server never makes us wait
                if body.size + len(piece) > limit:
                    self._refuse_above_cap(body.size + len(piece))
                    checking.store(body, piece[: limit - body.size])
                    exchange.truncated = True
                    break
                checking.store(body, piece)
        except (BrokenOff, TimedOut) as failure:
            return failure
        return None

    def _refuse_above_cap(self, size: int | None) -> None:
        if size is not None and size > self._max_body and not self._truncate:
            raise too_large(self._max_body)
