"""The one way into a crawl, for seeds, links, redirects and peers alike."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from hostwise._core.frontier import budget, marking
from hostwise._core.frontier.duplicates import reconsider
from hostwise._core.frontier.rules import CrawlRules, any_of
from hostwise._core.state.frontier import BATCH, CrawlDeleted, OfferedBy, Ruling
from hostwise._core.state.keys import erase_keys
from hostwise._core.state.state import State
from hostwise._model.records import Entry, Role, Verdict
from hostwise._settings.model import TURN_STAGES, Settings
from hostwise._web.traps import trap_reason
from hostwise._web.urls import host_of, origin_of

_SCOPE_KEYS_CACHED = 100_000
_REFUSALS = {
    Ruling.OVER_BUDGET: Verdict("refused", "over the crawl's page budget (--max-pages)", barrier="budget"),
    Ruling.OVER_HOST_BUDGET: Verdict("refused", "over the host's page budget (--max-pages-per-host)", barrier="budget"),
    Ruling.TOO_MANY_VARIANTS: Verdict(
        "refused", "trap: too many query variants of one path (--max-query-variants)", barrier="trap"
    ),
    Ruling.CLOSED: Verdict("expired", "the crawl is past its time limit, or cancelled"),
}
_DUPLICATE = (Ruling.DUPLICATE, Ruling.PROMOTABLE)
_OUT_OF_SCOPE = Verdict(
    "refused", "a handler asked for it, but the scope or the patterns leave it out (--strict-scope)", barrier="scope"
)
_STATIC_QUARANTINE = Verdict("quarantined", "matches quarantine.patterns")


@dataclass(slots=True)
class Admitted:
    accepted: int = 0
    duplicates: int = 0
    refused: list[tuple[Entry, Verdict]] = field(default_factory=list)


class _Manner(NamedTuple):
    offered_by: OfferedBy
    to_front: bool
    is_awaited: bool  # by a ticket, so it goes before bulk work


class Admission:
    def __init__(self, state: State, settings: Settings, on_due: Callable[[set[int]], None] | None = None) -> None:
        """`on_due` is told the partitions in which a host now needs a wake-up. By default, a worker is."""
        self._state, self._on_due = state, on_due or state.sweep_bell.ring
        self._matches_quarantine = any_of(settings.quarantine.patterns)
        self._in_scope: set[tuple[str, str]] = set()

    def offer(
        self,
        rules: CrawlRules,
        entries: Sequence[Entry],
        offered_by: OfferedBy,
        *,
        to_front: bool = False,
        is_awaited: bool = False,
        call_id: str | None = None,
    ) -> Admitted:
        """Queue what may be queued. Every other new URL gets a result that says why not.

        With a `call_id`, an offer that is made again after an error is counted as if it were the first.
        """
        admitted = Admitted()
        if rules.spec.has_given_ids:
            self._state.frontier.restore_ids(rules.id, entries)
        try:
            for start in range(0, len(entries), BATCH):
                batch_id = call_id and f"{call_id}:{start}"
                self._offer_batch(
                    rules, entries[start : start + BATCH], _Manner(offered_by, to_front, is_awaited), batch_id, admitted
                )
        except CrawlDeleted:
            # Its scope, origins and budget are written with no check that it still exists.
            erase_keys(self._state.database, rules.id)
            raise
        return admitted

    def name_origins(self, rules: CrawlRules, entries: Iterable[Entry]) -> None:
        """Record the origins that the user has given, which may get the settings' secrets.

        Requests from handlers have a parent, and do not count.
        """
        if rules.options.trusted:
            self._state.sessions.name_origins(rules.id, {origin_of(e.url) for e in entries if e.parent is None})

    def static_quarantine(self, url: str) -> Verdict | None:
        return _STATIC_QUARANTINE if self._matches_quarantine and self._matches_quarantine(url) else None

    def widen_scope(self, rules: CrawlRules, seeds: Iterable[str]) -> None:
        self._state.crawls.widen_scope(rules.id, {rules.scope_key(seed) for seed in seeds})

    def keep_in_scope(self, rules: CrawlRules, seed: str) -> None:
        """A seed that was enqueued when its crawl followed no links was not added to the scope then."""
        if (known := (rules.id, rules.scope_key(seed))) not in self._in_scope:
            self.widen_scope(rules, [seed])
            self._remember([known])

    def is_inside(self, rules: CrawlRules, url: str) -> bool:
        return rules.matches_patterns(url) and self.within_scope(rules, [url])[0]

    def within_scope(self, rules: CrawlRules, urls: Sequence[str], home: str | None = None) -> list[bool]:
        """`home` is a host that is known to be in scope, which spares most links a look-up."""
        if rules.options.scope == "any":
            return [True] * len(urls)
        if rules.is_scoped_by_path:
            home = None
        keys = [None if host_of(url) == home else rules.scope_keys(url) for url in urls]
        if not any(keys):
            return [True] * len(urls)
        # A scope only grows, so a yes can be remembered and a no cannot.
        asked = {key for own in keys if own for key in own}
        found = {key for key in asked if (rules.id, key) in self._in_scope}
        open_questions = {key for own in keys if own and found.isdisjoint(own) for key in own}
        found.update(self._state.crawls.within_scope(rules.id, list(open_questions)))
        self._remember((rules.id, key) for key in found)
        return [own is None or not found.isdisjoint(own) for own in keys]

    def _remember(self, crawls_and_keys: Iterable[tuple[str, str]]) -> None:
        if len(self._in_scope) > _SCOPE_KEYS_CACHED:
            self._in_scope.clear()
        self._in_scope.update(crawls_and_keys)

    def _offer_batch(
        self,
        rules: CrawlRules,
        entries: Sequence[Entry],
        manner: _Manner,
        call_id: str | None,
        admitted: Admitted,
        ignores_marks: bool = False,
    ) -> None:
        frontier = self._state.frontier
        offered_by, to_front, is_awaited = manner
        most_variants = rules.options.max_query_variants if offered_by == "page" and not to_front else 0
        admit = partial(
            frontier.admit,
            rules.id,
            offered_by=offered_by,
            ignores_marks=ignores_marks,
            ignores_dead=rules.probes_dead,
            most_variants=most_variants,
            is_awaited=is_awaited,
        )

        refused: list[tuple[Entry, Verdict]] = []
        if offered_by == "page" or (self._matches_quarantine and offered_by != "again"):
            entries = self._without_barred(entries, offered_by, refused)
        if rules.options.strict_scope and offered_by == "caller":
            entries = self._without_outsiders(rules, entries, refused)
        if rules.has_budget and offered_by != "again":
            # A redirect's target takes the place of its source, and only pages count.
            pages = [entry for entry in entries if entry.role <= Role.LINK and not entry.redirects]
            over = self._over_limits(rules, pages, admit(pages, is_dry_run=True)[0])
            refused += [(entry, over[entry.id]) for entry in pages if entry.id in over] if over else ()
            entries = [entry for entry in entries if entry.id not in over] if over else entries

        for feature in self._state.slices if offered_by == "page" else ():
            feature.before_admitting(rules, entries)
        if offered_by == "again":
            self._state.failures.clear(rules.id, TURN_STAGES, [entry.id for entry in entries])
        declined, due = admit(entries, to_front=to_front, call_id=call_id)
        duplicates = [entry for entry, ruling in declined if ruling in _DUPLICATE]
        others = [(entry, _REFUSALS[ruling]) for entry, ruling in declined if ruling in _REFUSALS]
        bound, unbound = self._by_marks(
            rules, [entry for entry, ruling in declined if ruling is Ruling.MARKED], offered_by
        )
        (others if offered_by == "peer" else refused).extend(bound)  # a peer's dead URLs get no result here
        frontier.set_aside(rules.id, [*refused, *(pair for pair in others if pair[1].barrier == "trap")])
        if promotable := [entry for entry, ruling in declined if ruling is Ruling.PROMOTABLE]:
            frontier.edit(rules.id, promotable, _promoted, is_awaited=is_awaited)
            due.update(self._state.database.partition_of(host_of(entry.url)) for entry in promotable)

        refetched = reconsider(self._state, rules, duplicates)
        for feature in self._state.slices if duplicates else ():
            feature.on_duplicates(rules, duplicates)
        admitted.accepted += len(entries) - len(declined) + refetched
        admitted.duplicates += len(duplicates) - refetched
        admitted.refused += refused + others
        if due:
            self._on_due(due)
        if unbound:
            self._offer_batch(rules, unbound, manner, call_id and f"{call_id}:unbound", admitted, ignores_marks=True)

    def _by_marks(
        self, rules: CrawlRules, marked: Sequence[Entry], offered_by: OfferedBy
    ) -> tuple[list[tuple[Entry, Verdict]], list[Entry]]:
        """Those that their marks keep out, and the others."""
        state = self._state
        refusal = partial(
            marking.refusal, now=state.now(), probes_dead=rules.probes_dead, is_for_peer=offered_by == "peer"
        )
        known = zip(
            marked, state.marks.read(marked, rules.id), state.sessions.are_public(rules.spec, marked), strict=True
        )
        verdicts = [(entry, refusal(marks, is_public=is_public)) for entry, marks, is_public in known]
        return [(entry, verdict) for entry, verdict in verdicts if verdict], [e for e, v in verdicts if not v]

    def _without_barred(
        self, entries: Sequence[Entry], offered_by: OfferedBy, refused: list[tuple[Entry, Verdict]]
    ) -> list[Entry]:
        passed = []
        for entry in entries:
            if verdict := self.static_quarantine(entry.url):
                refused.append((entry, verdict))
            elif offered_by == "page" and not entry.redirects and (trap := trap_reason(entry.url)):
                refused.append((entry, Verdict("refused", f"trap: {trap}", barrier="trap")))
            else:
                passed.append(entry)
        return passed

    def _without_outsiders(
        self, rules: CrawlRules, entries: Sequence[Entry], refused: list[tuple[Entry, Verdict]]
    ) -> list[Entry]:
        bound = [entry for entry in entries if entry.role == Role.SEED and not rules.sets_scope(entry)]
        judged = zip(bound, self.within_scope(rules, [entry.url for entry in bound]), strict=True)
        outside = {e.id: e for e, is_in_scope in judged if not (is_in_scope and rules.matches_patterns(e.url))}
        refused += [(entry, _OUT_OF_SCOPE) for entry in outside.values()]
        return [entry for entry in entries if entry.id not in outside]

    def _over_limits(
        self, rules: CrawlRules, pages: Sequence[Entry], would_decline: Sequence[tuple[Entry, Ruling]]
    ) -> dict[bytes, Verdict]:
        """Spend the budget on the pages that would be accepted. Return the refusals, by id."""
        declined = {entry.id: ruling for entry, ruling in would_decline}
        new = [entry for entry in pages if entry.id not in declined]
        rulings = budget.spend(self._state, rules, new) if new else []
        over = {entry.id: ruling for entry, ruling in zip(new, rulings, strict=True) if ruling is not Ruling.ACCEPTED}
        # These stay refused. With the pages over the budget left out, one could otherwise get in without a place in the
        # budget.
        over |= {id: ruling for id, ruling in declined.items() if ruling is Ruling.TOO_MANY_VARIANTS}
        return {id: _REFUSALS[ruling] for id, ruling in over.items()}


def _promoted(offered: Entry, known: Entry) -> Entry:
    return replace(known, priority=max(offered.priority, known.priority))
