"""A turn's use of the memory of failures. Only a request that anyone could have sent leaves or obeys shared marks."""

from typing import NamedTuple

from hostwise._core.frontier import marking
from hostwise._core.frontier.rules import CrawlRules
from hostwise._core.state import leases
from hostwise._core.state.leases import Queued
from hostwise._core.state.state import State
from hostwise._core.turn.identity import Identities
from hostwise._model.records import Entry, Mark, Verdict
from hostwise._settings.model import Settings


class MarkContext(NamedTuple):
    """What is needed to mark a request once its answer has come."""

    entry: Entry
    owner: str | None  # its crawl's id, or None if the request is public
    earlier: Mark | None  # the dead mark that it has already


class TurnMarks:
    def __init__(self, state: State, settings: Settings, identities: Identities) -> None:
        self._state, self._settings, self._identities = state, settings, identities

    def look_up(self, queued: Queued, crawl: CrawlRules) -> MarkContext | Verdict:
        """Return a verdict if a mark keeps the request from being sent."""
        entry, is_public = queued.entry, self._identities.is_public(queued.entry, crawl)
        owner = None if is_public else crawl.id
        if not queued.has_mark:
            return MarkContext(entry, owner, earlier=None)
        marks, probes = self._state.marks.read([entry], crawl.id)[0], crawl.probes_dead or entry.recheck
        refusal = marking.refusal(marks, self._state.now(), is_public=is_public, probes_dead=probes, is_for_peer=False)
        return refusal or MarkContext(entry, owner, marks.dead)

    def alive(self, entry: Entry, crawl: CrawlRules) -> bytes:
        """The mark that clears a dead mark.

        A page that was fetched with credentials clears none, since it may still be dead for everyone else.
        """
        return b"" if self._identities.is_authorized(entry.url, crawl) else leases.ALIVE

    def dead(self, context: MarkContext, verdict: Verdict, at: float) -> bytes:
        if context.owner:
            return b""
        return leases.dead(
            marking.dead_mark(context.entry, verdict, at, context.earlier, self._settings.dead.recheck_after)
        )

    def exhausted(self, context: MarkContext) -> bytes:
        return b"" if context.owner else leases.exhausted(self._settings.dead.retry_after)

    def strike(self, context: MarkContext, reason: str) -> bool:
        """Count a fatal failure. Return whether it put the request in quarantine."""
        return self._state.marks.strike(context.entry, reason, self._settings.quarantine, context.owner)
