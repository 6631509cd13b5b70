"""Which stored results answer a ticket, and which are asked for again."""

from hostwise._core.frontier import requeue
from hostwise._core.frontier.rules import CrawlRules
from hostwise._core.slices import pending_jobs, rendered
from hostwise._core.state.rows import Stored
from hostwise._core.state.state import State
from hostwise._model.records import SAFE_METHODS, Entry, Verdict
from hostwise._tickets.outbox import Waiter
from hostwise._web.links import is_html
from hostwise._web.urls import host_of


class Reuse:
    def __init__(self, state: State, render_stage: str) -> None:
        self._state, self._render_stage = state, render_stage

    def takes(self, waiter: Waiter, rules: CrawlRules, wanted: Entry, stored: Stored) -> bool:
        """Whether a finished request's stored result answers the ticket."""
        entry, verdict = stored
        if wanted.answer_to or requeue.is_barred(verdict):
            return True  # asking for it alone would not get the same answer, or would get round the crawl's rules
        if (verdict.at or 0) >= waiter.asked_at and (verdict.outcome not in requeue.WITH_PAGE or entry.is_sent_once):
            return True
        if waiter.fresh_since is None and requeue.may_have_had_effect(entry, verdict):
            return True
        return self.takes_page(waiter, rules, wanted, stored)

    def takes_page(self, waiter: Waiter, rules: CrawlRules, wanted: Entry, stored: Stored) -> bool:
        """Whether it is a page, or a redirect, that is as good as a new one."""
        entry, verdict = stored
        if verdict.outcome not in (*requeue.WITH_PAGE, "redirected") or not _is_same_sender(wanted, entry):
            return False
        if entry.method in SAFE_METHODS:
            since = max(waiter.fresh_since or 0, rules.spec.authorized_at)
        else:  # whoever submits a POST again wants it sent, unless they take any stored page
            since = 0 if waiter.fresh_since is None else waiter.asked_at
        if (verdict.at or 0) < min(since, waiter.asked_at):
            return False
        needs_render = verdict.outcome != "redirected" and rules.may_render(wanted) and not entry.is_sent_once
        return not needs_render or self._has_render(rules, wanted, stored)

    def probes_mark(self, waiter: Waiter, entry: Entry, refusal: Verdict) -> bool:
        """Whether to send a request in spite of its dead mark, which is so if that is older than `max_age`."""
        if refusal.outcome != "dead" or waiter.fresh_since is None:
            return False
        mark = self._state.marks.read([entry])[0].dead
        return mark is None or mark.at < waiter.fresh_since

    def is_being_rendered(self, crawl_id: str, entry: Entry) -> bool:
        jobs = pending_jobs(self._state, crawl_id, self._state.database.partition_of(host_of(entry.url)), [entry.id])
        return any(job.stage == self._render_stage for job in jobs)

    def _has_render(self, rules: CrawlRules, wanted: Entry, stored: Stored) -> bool:
        (entry, verdict), is_certain = stored, wanted.render or rules.options.render == "always"
        # Look for the job first. It ends only after its rendering or its failure is stored, so one of them is always
        # seen.
        if self.is_being_rendered(rules.id, entry):
            return not is_certain or bool(entry.render) or rules.options.render == "always"
        if is_certain and is_html(verdict.content_type, b""):
            return rendered(self._state, rules, entry, verdict) is not None
        return all(failure.stage != self._render_stage for failure in self._state.failures.of_request(rules.id, entry))


def anew(wanted: Entry, stored: Stored) -> Entry:
    """The request that takes the place of a result which will not do."""
    known = stored[0]
    if known.is_watched:  # it is one more visit of that watch. The ticket has its own meta and label
        wanted.is_watched, wanted.meta, wanted.label = True, known.meta, known.label
        wanted.render = wanted.render or known.render
    if (wanted.method in SAFE_METHODS or wanted.is_watched) and _is_same_sender(wanted, stored[0]):
        return requeue.revalidating(wanted, stored)
    return requeue.afresh(wanted, recheck=True, previous=None)


def _is_same_sender(wanted: Entry, known: Entry) -> bool:
    """A `key` can give a request with headers the id of one without."""
    return (wanted.headers is None) == (known.headers is None)
