"""A turn's requests to its host: paced, classified once, and reported to the host's block and pace."""

from collections.abc import Callable, Mapping

from hostwise._core.state.tally import Tally
from hostwise._core.turn.blocking import Blocker
from hostwise._core.turn.classify import Classifier
from hostwise._core.turn.ending import GiveWay, HandBack
from hostwise._core.turn.pacing import Pacing
from hostwise._http.client import HostClient
from hostwise._http.cpu import wait_for_cpu
from hostwise._http.exchange import Exchange, Outgoing
from hostwise._http.failures import FetchError
from hostwise._model.decision import Decision, Kind
from hostwise._web.limits import MAX_ROBOTS_BYTES
from hostwise_backoff._inner import Answer, Signal

WantsBody = Callable[[int, dict[str, str]], bool]
NoteSending = Callable[[bool], None]  # told True before the request is written, and False if it then is not
Reply = tuple[Exchange | FetchError, Decision]

BLOCKING = (Kind.THROTTLED, Kind.UNAVAILABLE)
_FOR_THE_PACE = {
    Kind.PAGE: Answer.PAGE,
    Kind.REDIRECT: Answer.REDIRECT,
    Kind.NOT_MODIFIED: Answer.REDIRECT,
    Kind.RETRY: Answer.SERVER_ERROR,
    Kind.RETRY_LATER: Answer.SERVER_ERROR,
    Kind.SERVER_ERROR: Answer.SERVER_ERROR,
}


def signal_of(decision: Decision) -> Signal:
    return Signal(decision.reason, decision.retry_after, is_rate_limit=decision.kind is Kind.THROTTLED)


class Requester:
    """A throttle has blocked the host by the time that its reply is returned."""

    def __init__(
        self,
        client: HostClient,
        classifier: Classifier,
        pacing: Pacing,
        blocker: Blocker,
        tally: Tally,
        on_response: Callable[[Exchange], None],
        put_client_away: Callable[[float | None], None],
    ) -> None:
        self._client, self._classifier, self._pacing, self._blocker = client, classifier, pacing, blocker
        self._tally, self._on_response, self._put_client_away = tally, on_response, put_client_away

    def page(
        self,
        outgoing: Outgoing,
        crawl_id: str,
        *,
        max_body: int,
        wants_body: WantsBody | None,
        note_sending: NoteSending | None,
        gives_way: bool,
    ) -> Reply:
        started, answer = self._send(
            outgoing, crawl_id, max_body, wants_body, note_sending=note_sending, gives_way=gives_way
        )
        if isinstance(answer, FetchError):
            return self._report(started, answer, self._classifier.of_failure(answer, self._pacing.now()))
        self._on_response(answer)
        if self._classifier.has_users_code:
            wait_for_cpu()
        return self._report(started, answer, self._classifier.of_page(answer, self._pacing.now()))

    def login_step(self, outgoing: Outgoing, crawl_id: str, *, max_body: int) -> Reply:
        started, answer = self._send(outgoing, crawl_id, max_body)
        return self._report(started, answer, self._built_in_decision(answer))

    def site_file(self, outgoing: Outgoing, crawl_id: str, *, name: str, block_for: float) -> Reply:
        """`block_for` stands in for the curve, whose growing blocks would override robots.txt's own schedule."""
        started, answer = self._send(outgoing, crawl_id, MAX_ROBOTS_BYTES + 1, truncate=True)
        decision = self._built_in_decision(answer)
        if decision.kind not in BLOCKING:
            return self._report(started, answer, decision)
        if answer.status:  # a failed connection only suspends the origin
            cause, is_rate_limit = f"HTTP {answer.status} for {name}", decision.kind is Kind.THROTTLED
            self._blocker.block(Signal(cause, decision.retry_after or block_for, is_rate_limit))
        return answer, decision

    def may_be_page(self, status: int, headers: Mapping[str, str]) -> bool:
        """For a caller who must choose from the head whether to download the body."""
        return self._classifier.of_head(status, headers, self._pacing.now()).kind is Kind.PAGE

    def close(self) -> None:
        self._put_client_away(self._pacing.due_in())

    def _send(
        self,
        outgoing: Outgoing,
        crawl_id: str,
        max_body: int,
        wants_body: WantsBody | None = None,
        truncate: bool = False,
        note_sending: NoteSending | None = None,
        gives_way: bool = False,
    ) -> tuple[float, Exchange | FetchError]:
        """Return when the request was first written, on Redis's clock, or 0 if it never was."""
        started = 0.0

        def before_send() -> None:
            nonlocal started
            if not started:
                started = self._start(crawl_id, note_sending, gives_way)
            else:
                with self._pacing.uninterrupted():  # a download that is resumed would otherwise start again
                    self._pacing.start(crawl_id)
            self._tally.add_request(crawl_id)

        self._pacing.approach()
        try:
            exchange = self._client.fetch(
                outgoing, max_body=max_body, before_send=before_send, wants_body=wants_body, truncate=truncate
            )
        except FetchError as error:
            return started, error
        exchange.started_at = started
        self._tally.add_fetched(crawl_id, exchange.raw_body.size)
        return started, exchange

    def _start(self, crawl_id: str, note_sending: NoteSending | None, gives_way: bool) -> float:
        """Redis is told first that the request is being sent, because the write must follow its paced start at once."""
        if note_sending:
            note_sending(True)
        try:
            return self._pacing.start(crawl_id, gives_way=gives_way)
        except (HandBack, GiveWay):
            if note_sending:
                note_sending(False)
            raise

    def _built_in_decision(self, answer: Exchange | FetchError) -> Decision:
        if isinstance(answer, FetchError):
            return self._classifier.of_failure(answer, self._pacing.now())
        self._on_response(answer)
        return self._classifier.of_head(answer.status, answer.headers, self._pacing.now())

    def _report(self, started: float, answer: Exchange | FetchError, decision: Decision) -> Reply:
        kind = decision.kind
        if not started and kind is not Kind.ADDRESS_REFUSED:
            self._pacing.count_failed_connection()
        if kind in BLOCKING:
            block, is_new = self._blocker.block(signal := signal_of(decision))
            if answer.status:
                self._pacing.throttled(started, signal, answer.headers, block, is_new=is_new)
        elif isinstance(answer, Exchange):
            self._pacing.answered(started, _FOR_THE_PACE.get(kind, Answer.CLIENT_ERROR), answer.latency, answer.headers)
        return answer, decision
