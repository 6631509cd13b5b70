"""The store and links stages: a final response gets its WARC record, its links are read, and it has a verdict.

A turn brings its responses here in batches, just before it commits. Doing one job for several pages in a row keeps
the CPU's caches warm, and they share one write.
"""

import logging
from collections.abc import Sequence
from typing import NamedTuple

from _hostwise_redis.connecting import REDIS_ERRORS
from hostwise._archive.names import Owner
from hostwise._archive.records import NOT_MODIFIED, SAME_DIGEST, SAME_FINGERPRINT, Capture, Revisit, payload_digest
from hostwise._core.frontier.discovery import Discovery
from hostwise._core.frontier.redirects import Redirects
from hostwise._core.frontier.requeue import may_repeat
from hostwise._core.frontier.rules import CrawlRules
from hostwise._core.slices import Slice
from hostwise._core.state import leases
from hostwise._core.state.frontier import CrawlDeleted
from hostwise._core.state.leases import Disposition
from hostwise._core.state.tally import Tally
from hostwise._core.turn.redis_retry import RedisRetry
from hostwise._core.turn.stage_failures import StageFailures
from hostwise._core.turn.store import WarcStore
from hostwise._core.turn.visit import Fetched
from hostwise._errors import StorageError
from hostwise._http.cpu import wait_for_cpu
from hostwise._http.exchange import Exchange
from hostwise._model.decision import Kind
from hostwise._model.records import Outcome, Role, Verdict
from hostwise._trouble import own_cause

log = logging.getLogger("hostwise")

_LONGEST_KEPT_HEADER = 1024
_NO_PAGE: dict[Kind, Outcome] = {Kind.DEAD: "dead", Kind.DENIED: "denied"}
_NOT_STORED = ("refused", "disallowed")
_UNVERIFIED = "the certificate was not checked (http.verify)"
_MAY_BE_CUT = "the body may be cut short: it has no length, and TLS ended without close_notify"


class _Evidence(NamedTuple):
    exchange: Exchange
    crawl: CrawlRules


class Recorder:
    def __init__(
        self,
        store: WarcStore,
        retry: RedisRetry,
        discovery: Discovery,
        redirects: Redirects,
        failures: StageFailures,
        slices: Sequence[Slice],
        tally: Tally,
        *,
        verifies: bool,
    ) -> None:
        self._store, self._retry, self._discovery, self._redirects = store, retry, discovery, redirects
        self._failures, self._slices, self._verifies = failures, slices, verifies
        self.gather_for, self._outages = store.gather_for, retry.outages
        self._tally = tally
        self._evidence: list[_Evidence] = []

    def keep_as_evidence(self, exchange: Exchange, crawl: CrawlRules) -> None:
        """Archive an answer that has no result of its own, such as robots.txt, with the next batch."""
        self._evidence.append(_Evidence(exchange, crawl))

    def record(self, batch: list[Fetched], spare: float) -> list[Disposition]:
        """Make the records readable, then admit the links. A crash before the commit then only repeats work.

        `spare` is how long the turn would be idle anyway.
        """
        evidence, self._evidence = self._evidence, []
        try:
            return self._record(batch, evidence, spare) if batch or evidence else []
        finally:
            for exchange in (*(one.exchange for one in evidence), *(one.exchange for one in batch)):
                exchange.close()

    def _record(self, batch: list[Fetched], evidence: list[_Evidence], spare: float) -> list[Disposition]:
        verdicts = [_verdict(fetched) for fetched in batch]
        for fetched, verdict in zip(batch, verdicts, strict=True):
            for feature in self._slices:
                feature.on_response(fetched.crawl, fetched.queued.entry, fetched.exchange, verdict)
            for feature in self._slices if fetched.decision.kind is Kind.PAGE else ():
                feature.on_page(fetched.crawl, fetched.queued.entry, fetched.exchange, verdict)
        wanted = [pair for pair in zip(batch, verdicts, strict=True) if pair[1].outcome not in _NOT_STORED]
        owner_of = self._store.owner_of
        captures = [
            _capture(owner_of(crawl), answer, "GET", payload_digest(answer.raw_body)) for answer, crawl in evidence
        ]
        captures += [_page_capture(owner_of(fetched.crawl), fetched, verdict) for fetched, verdict in wanted]
        # What cannot be fetched again must outlive a power cut, before anyone is told that it is there.
        is_irreplaceable = not all(may_repeat(fetched.queued.entry) for fetched in batch)
        try:
            locations = self._store.write(captures, spare, self._tally, durably=is_irreplaceable)
        except Exception as error:
            if own_cause(error):
                raise
            if not batch or not isinstance(error, StorageError):
                log.exception("a record was not stored")
            return [self._failed("store", fetched, error, Verdict("gave_up")) for fetched in batch]
        for (_, verdict), location in zip(wanted, locations[len(evidence) :], strict=True):
            verdict.warc = location

        if self._outages != self._retry.outages:
            self._outages = self._retry.outages
            self._discovery.forget_offered()
        changes = [self._conclude(fetched, verdict) for fetched, verdict in zip(batch, verdicts, strict=True)]
        self._retry(self._discovery.admit_found)
        return changes

    def _conclude(self, fetched: Fetched, verdict: Verdict) -> Disposition:
        queued = fetched.queued
        try:
            if change := self._retry(lambda: self._follow(fetched, verdict)):
                return change
        except CrawlDeleted:
            pass  # its commit will change nothing, and other crawls' pages in the batch still count
        except REDIS_ERRORS:
            raise
        except Exception as error:
            if own_cause(error):
                raise
            return self._failed("links", fetched, error, verdict)
        if fetched.exchange.may_be_cut:
            _remark(verdict, _MAY_BE_CUT)
        if not self._verifies and queued.entry.url.startswith("https:"):
            _remark(verdict, _UNVERIFIED)
        return leases.end(queued, verdict, b"" if verdict.outcome in ("http_error", "denied") else fetched.mark)

    def _follow(self, fetched: Fetched, verdict: Verdict) -> Disposition | None:
        """Queue what the response leads to. Return a change only if the request must be sent again."""
        queued, crawl, exchange = fetched.queued, fetched.crawl, fetched.exchange
        if fetched.decision.kind is Kind.PAGE and verdict.outcome != "disallowed":
            if self._discovery.reads_body(queued.entry, crawl):
                wait_for_cpu()
            self._discovery.read(queued.entry, crawl, exchange, verdict)
        elif fetched.decision.kind is Kind.REDIRECT:
            return self._redirects.follow(queued, crawl, exchange, verdict, has_new_cookie=fetched.has_new_cookie)
        return None

    def _failed(self, stage: str, fetched: Fetched, error: Exception, verdict: Verdict) -> Disposition:
        verdict.attempts = fetched.queued.entry.attempts + 1
        mark = fetched.mark if fetched.decision.kind is Kind.PAGE else b""
        return self._failures.apply_policy(stage, fetched.queued, error, verdict, mark)


def _verdict(fetched: Fetched) -> Verdict:
    entry, exchange, kind = fetched.queued.entry, fetched.exchange, fetched.decision.kind
    headers, previous = exchange.headers, entry.previous
    content_type = headers.get("content-type")
    verdict = Verdict("fetched", status=exchange.status, attempts=entry.attempts + 1, at=exchange.started_at)
    verdict.content_type = _kept(content_type)
    verdict.digest, verdict.preferences = payload_digest(exchange.raw_body), fetched.queued.preferences
    verdict.etag, verdict.last_modified = _kept(headers.get("etag")), _kept(headers.get("last-modified"))
    if kind is Kind.PAGE:
        if entry.role <= Role.LINK and not fetched.crawl.accepts_type(content_type):
            verdict.outcome, verdict.reason = "refused", "its content type is not wanted (--content-type)"
        elif previous and previous.digest == verdict.digest:
            verdict.outcome = "not_modified"
    elif kind is Kind.NOT_MODIFIED and previous:
        verdict.outcome, verdict.links = "not_modified", entry.previous_links
        verdict.digest, verdict.content_type = previous.digest, previous.content_type
        verdict.etag = verdict.etag or previous.etag
        verdict.last_modified = verdict.last_modified or previous.last_modified
    elif kind is Kind.REDIRECT:
        verdict.outcome = "redirected"
    else:
        verdict.outcome = _NO_PAGE.get(kind, "http_error")
        verdict.reason = fetched.decision.reason or f"HTTP {exchange.status}"
    return verdict


def _page_capture(owner: Owner, fetched: Fetched, verdict: Verdict) -> Capture:
    entry, revisit = fetched.queued.entry, None
    if (copy := entry.previous) and verdict.outcome == "not_modified" and verdict.fingerprint is None:
        if fetched.decision.kind is Kind.NOT_MODIFIED:
            profile = NOT_MODIFIED
        else:
            profile = SAME_DIGEST if payload_digest(fetched.exchange.raw_body) == copy.digest else SAME_FINGERPRINT
        revisit = Revisit(profile, copy.at, copy.digest, copy.body)
    assert verdict.digest is not None
    return _capture(owner, fetched.exchange, entry.method, verdict.digest, revisit)


def _capture(owner: Owner, exchange: Exchange, method: str, digest: str, revisit: Revisit | None = None) -> Capture:
    return Capture(
        owner,
        exchange.url,
        exchange.started_at,
        exchange.request_head,
        exchange.response_head,
        exchange.raw_body,
        exchange.address,
        digest,
        revisit,
        request_body=exchange.request_body,
        method=method,
        is_truncated=exchange.truncated,
        may_be_cut=exchange.may_be_cut,
    )


def _remark(verdict: Verdict, remark: str) -> None:
    verdict.reason = f"{verdict.reason}; {remark}" if verdict.reason else remark


def _kept(header: str | None) -> str | None:
    """Results live in Redis, where a server must not be able to put a megabyte."""
    return header if header and len(header) <= _LONGEST_KEPT_HEADER else None
