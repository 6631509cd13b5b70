"""The store and links stages: a final answer gets its WARC record, its links are read, and it has a verdict.

A turn brings its answers here in batches, just before it commits. Doing one job for several pages in a row keeps the
CPU's caches warm, and they share one write.
"""

from hostwise._frontier.discovery import Discovery
from hostwise._frontier.redirects import Redirects
from hostwise._model.records import Mark, Role, Verdict
from hostwise._settings.per_host import HostSettings
from hostwise._state import leases
from hostwise._state.frontier import CrawlDeleted
from hostwise._state.leases import Change
from hostwise._turn.answers import Answer, after_stage_failure
from hostwise._turn.classify import Meaning
from hostwise._turn.node import Node
from hostwise._turn.pacing import Pacing
from hostwise._warc.records import Capture, Revisit, payload_digest
from hostwise_backoff._inner import REDIS_ERRORS

_LONGEST_KEPT_HEADER = 1024


class Recorder:
    def __init__(self, node: Node, host: HostSettings, pacing: Pacing, discovery: Discovery) -> None:
        self._node, self._pacing, self._discovery = node, pacing, discovery
        self._redirects = Redirects(node.state, node.admission, host.http.max_redirects)
        self._outages = node.outages

    def record(self, answers: list[Answer]) -> list[Change]:
        """Make the records readable, then admit the links. A crash before the commit then only repeats work."""
        verdicts = [_verdict(answer) for answer in answers]
        try:
            self._store([pair for pair in zip(answers, verdicts, strict=True) if pair[1].outcome != "refused"])
        except Exception as error:
            return [self._failed("store", answer, error, Verdict("gave_up")) for answer in answers]
        if self._outages != self._node.outages:
            self._outages = self._node.outages
            self._discovery.forget_offered()
        changes = [self._conclude(answer, verdict) for answer, verdict in zip(answers, verdicts, strict=True)]
        self._node.patiently(self._discovery.admit_found)
        return changes

    def _store(self, wanted: list[tuple[Answer, Verdict]]) -> None:
        self._node.raise_sync_failure()
        locations = self._node.warc.append([_capture(answer, verdict) for answer, verdict in wanted])
        self._node.warc.confirm(locations)
        for (_, verdict), location in zip(wanted, locations, strict=True):
            verdict.warc = location

    def _conclude(self, answer: Answer, verdict: Verdict) -> Change:
        queued, status = answer.queued, answer.exchange.status
        if answer.means is Meaning.DEAD:
            return leases.end(queued, verdict, leases.dead(Mark.on(queued.entry, f"HTTP {status}", answer.at, status)))
        if verdict.outcome == "http_error":
            return leases.end(queued, verdict)
        try:
            if answer.means is Meaning.REDIRECT:
                return self._node.patiently(
                    lambda: self._redirects.follow(
                        queued, answer.crawl, answer.exchange, verdict, has_new_cookie=answer.has_new_cookie
                    )
                )
            if answer.means is Meaning.PAGE:
                self._node.patiently(lambda: self._discovery.read(queued.entry, answer.crawl, answer.exchange, verdict))
        except CrawlDeleted:
            pass  # its commit will change nothing, and other crawls' pages in the batch still count
        except REDIS_ERRORS:
            raise
        except Exception as error:
            return self._failed("links", answer, error, verdict)
        return leases.end(queued, verdict, leases.ALIVE)

    def _failed(self, stage: str, answer: Answer, error: Exception, ending: Verdict) -> Change:
        ending.attempts = answer.queued.entry.attempts + 1
        mark = leases.ALIVE if answer.means is Meaning.PAGE else b""
        return after_stage_failure(self._node, self._pacing, stage, answer.queued, error, ending, mark)


def _verdict(answer: Answer) -> Verdict:
    entry, exchange, means = answer.queued.entry, answer.exchange, answer.means
    headers, previous = exchange.headers, entry.previous
    content_type = headers.get("content-type")
    verdict = Verdict("fetched", None, exchange.status, entry.attempts + 1, answer.at, _kept(content_type))
    verdict.digest = payload_digest(exchange.raw_body)
    verdict.etag, verdict.last_modified = _kept(headers.get("etag")), _kept(headers.get("last-modified"))
    if means is Meaning.PAGE:
        if entry.role <= Role.LINK and not answer.crawl.accepts_type(content_type):
            verdict.outcome, verdict.reason = "refused", "its content type is not wanted (--content-type)"
        elif previous and previous.digest == verdict.digest:
            verdict.outcome = "not_modified"
    elif means is Meaning.NOT_MODIFIED and previous:
        verdict.outcome, verdict.links = "not_modified", entry.previous_links
        verdict.digest, verdict.content_type = previous.digest, previous.content_type
        verdict.etag = verdict.etag or previous.etag
        verdict.last_modified = verdict.last_modified or previous.last_modified
    elif means is Meaning.REDIRECT:
        verdict.outcome = "redirected"
    else:
        verdict.outcome, verdict.reason = "dead" if means is Meaning.DEAD else "http_error", f"HTTP {exchange.status}"
    return verdict


def _capture(answer: Answer, verdict: Verdict) -> Capture:
    exchange, previous = answer.exchange, answer.queued.entry.previous
    revisit = None
    if previous and verdict.outcome == "not_modified":
        revisit = Revisit(exchange.status == 304, previous.at, previous.digest)
    assert verdict.digest is not None
    return Capture(
        exchange.url,
        answer.at,
        exchange.request_head,
        exchange.response_head,
        exchange.raw_body,
        exchange.address,
        verdict.digest,
        revisit,
    )


def _kept(header: str | None) -> str | None:
    """Results live in Redis, where a server must not be able to put a megabyte."""
    return header if header and len(header) <= _LONGEST_KEPT_HEADER else None
