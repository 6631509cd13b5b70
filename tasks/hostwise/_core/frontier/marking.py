"""Which marks bind a request, and how long a dead mark holds. Pure."""

from hostwise._core.state.marks import UrlMarks
from hostwise._model.records import Entry, Mark, Verdict

DEAD = Verdict("dead", "known to be dead; --recheck probes it again")
QUARANTINED = Verdict("quarantined", "in quarantine")
_EXHAUSTED = Verdict("refused", "ran out of retries here not long ago (dead.retry_after)")
_GROWTH, _LONGEST_HOLD = 4, 90 * 86400.0


def refusal(marks: UrlMarks, now: float, *, is_public: bool, probes_dead: bool, is_for_peer: bool) -> Verdict | None:
    """`is_public`: anyone could send the request. Towards peers, a dead mark holds until a success clears it."""
    dead = marks.dead if is_public and not probes_dead else None
    if dead and (is_for_peer or now < dead.at + dead.holds_for):
        return DEAD
    if marks.quarantine and (is_public or marks.quarantine.binds_all):
        return QUARANTINED if is_for_peer else Verdict("quarantined", f"in quarantine: {marks.quarantine.reason}")
    return _EXHAUSTED if is_for_peer and is_public and marks.exhausted_until else None


def dead_mark(entry: Entry, verdict: Verdict, at: float, earlier: Mark | None, first_hold: float) -> Mark:
    """The mark for a `dead` verdict that was learned `at` that time."""
    if earlier and earlier.at >= at:
        return earlier  # the same failed DNS look-up, which confirms nothing
    hold, since = first_hold, at
    if earlier:
        # The hold also depends on how long the URL has been dead. Otherwise frequent visits during a short outage would
        # mark it dead for months.
        since = earlier.dead_since or earlier.at
        hold = max(first_hold, min(_GROWTH * min(earlier.holds_for, at - since + first_hold), _LONGEST_HOLD))
    return Mark.on(entry, verdict.reason or "", at, verdict.status, holds_for=hold, dead_since=since)
