"""When a watched URL is visited next, and whether it is still wanted. Pure."""

import msgspec

from hostwise._core.frontier.requeue import WITH_PAGE, is_barred
from hostwise._model.records import Entry, Verdict
from hostwise._watch.change_rate import ChangeRate, after_visit, first_estimate, next_interval
from hostwise._watch.store import Watch

# A failure says nothing about how often a page changes.
_TELLING = (*WITH_PAGE, "redirected", "dead")


def after_result(watch: Watch, entry: Entry, verdict: Verdict, last_change: int) -> Watch:
    """The watch with what the result says about the page's changes. Taking in one result twice changes nothing."""
    at = verdict.at or 0.0
    if watch.shortest == watch.longest or at <= watch.seen_at or verdict.outcome not in _TELLING:
        return watch
    age = at - entry.lastmod if entry.lastmod else None
    if watch.rate is None:
        rate = first_estimate(watch.shortest, age=age)
    else:
        changed = last_change != watch.last_change
        rate = after_visit(ChangeRate(*watch.rate), elapsed=at - watch.seen_at, changed=changed, age=age)
    return msgspec.structs.replace(watch, seen_at=at, rate=(rate.changes, rate.seconds), last_change=last_change)


def next_visit(watch: Watch, verdict: Verdict) -> float:
    """A result that has no time, such as a refusal by robots.txt, cost no request, and is due at once."""
    interval = next_interval(ChangeRate(*watch.rate), watch.shortest, watch.longest) if watch.rate else watch.shortest
    return (verdict.at or 0.0) + interval * watch.stretch


def is_listed(watch: Watch, verdict: Verdict, of_source: Verdict | None) -> bool:
    """Whether a sitemap that is watched through its index is still listed there.

    If the index only failed, assume so.
    """
    if is_barred(verdict) or watch.is_redirect:
        return False
    if of_source is None or of_source.outcome not in _TELLING:
        return True
    # If the index still lists a dead sitemap when it is next read, that is watched again.
    return "dead" not in (of_source.outcome, verdict.outcome)
