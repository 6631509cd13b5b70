"""The client for one host."""

from collections.abc import Callable
from dataclasses import replace

from hostwise._http.adapters import IdleAdapters
from hostwise._http.attempt import Attempt, CallbackFailed
from hostwise._http.clock import current_clock
from hostwise._http.download import Download
from hostwise._http.exchange import Exchange, Outgoing
from hostwise._http.failures import DeadlineExceeded, FetchError, HeldOpen, TimedOut
from hostwise._http.options import HttpOptions
from hostwise._http.resolver import Resolver
from hostwise._http.sender import Sender
from hostwise._http.signing import Signer, names_another_host
from hostwise._model.records import HELD_OPEN


class HostClient:
    """Several greenlets or threads may fetch at once. There are never more connections than the peak of fetches."""

    def __init__(self, options: HttpOptions, resolver: Resolver, signer: Signer | None = None) -> None:
        self._options = options
        self._signer = signer
        self._resolver = resolver
        self._adapters = IdleAdapters()
        self._clock = current_clock()

    def fetch(
        self,
        outgoing: Outgoing,
        *,
        max_body: int,
        before_send: Callable[[], None] | None = None,
        wants_body: Callable[[int, dict[str, str]], bool] | None = None,
        truncate: bool = False,
    ) -> Exchange:
        """Fetch one request, without following redirects. The caller closes the exchange.

        `before_send` runs just before each write of a request, off the deadline's clock. If `wants_body` says no,
        the body is not read. With `truncate`, a body above `max_body` is cut and not refused.
        An exception from a callback passes through unchanged, except that one which stops a resume leaves the
        download's own failure. Every other failure is a FetchError or LocalTrouble.
        """
        options = self._options.without_secrets if outgoing.is_anonymous else self._options
        if outgoing.patience:
            options = replace(options, deadline=min(options.deadline, outgoing.patience))
        signer = self._signer if self._signer and not names_another_host(outgoing) else None
        attempt = Attempt(options, self._resolver, max_body, before_send, self._clock, signer)
        sender = Sender(outgoing, attempt, self._adapters)
        try:
            exchange = Download(sender, max_body, wants_body, truncate).run()
        except CallbackFailed as carrier:
            sender.abort()
            failure = carrier.error
        except BaseException as error:
            sender.abort()
            if outgoing.patience and attempt.sent_head and isinstance(error, DeadlineExceeded | TimedOut):
                raise HeldOpen(HELD_OPEN) from None
            if isinstance(error, FetchError) and attempt.head is not None:
                error.status, error.headers = attempt.head.status, attempt.head.headers
            raise
        else:
            sender.finish()
            return exchange
        raise failure  # out here, so that the carrier does not become its context

    def rest(self) -> bool:
        """Close all the idle connections but the last that was used. Return whether there may be one."""
        return self._adapters.keep_last()

    def close(self) -> None:
        """Close the idle connections now, and those in use when their fetch ends."""
        self._adapters.close()
