"""The one way into a crawl, for seeds, links, redirects and peers alike."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial

from msgspec.structs import replace

from hostwise._core.frontier import marking
from hostwise._core.frontier.requeue import afresh, revalidating
from hostwise._core.frontier.rules import CrawlRules, any_of
from hostwise._core.state.frontier import BATCH, Ruling, Sender
from hostwise._core.state.state import State
from hostwise._model.records import Entry, Ref, Role, Verdict, stored_copy, url_id
from hostwise._settings.model import Settings
from hostwise._web.charset import HTML_TYPES, media_type
from hostwise._web.traps import trap_reason
from hostwise._web.urls import host_of, origin_of, target_of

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
_STATIC_QUARANTINE = Verdict("quarantined", "matches quarantine.patterns")


@dataclass(slots=True)
class Admitted:
    accepted: int = 0
    duplicates: int = 0
    refused: list[tuple[Entry, Verdict]] = field(default_factory=list)


class Admission:
    def __init__(self, state: State, settings: Settings, on_due: Callable[[set[int]], None] | None = None) -> None:
        """`on_due` is told the partitions in which a host now needs a wake-up. By default, a worker is."""
        self._state, self._on_due = state, on_due or state.sweep_bell.ring
        self._matches_quarantine = any_of(settings.quarantine.patterns)
        self._handlers, self._render_stage = tuple(settings.handlers), settings.render_stage
        self._in_scope: set[tuple[str, str]] = set()

    def offer(
        self,
        rules: CrawlRules,
        entries: Sequence[Entry],
        sender: Sender,
        *,
        to_front: bool = False,
        call_id: str | None = None,
    ) -> Admitted:
        """Queue what may be queued. Every other new URL gets a result that says why not.

        With a `call_id`, an offer that is made again after an error is counted as if it were the first.
        """
        admitted = Admitted()
        if rules.spec.has_given_ids:
            self._state.frontier.restore_ids(rules.id, entries)
        for start in range(0, len(entries), BATCH):
            batch_id = call_id and f"{call_id}:{start}"
            self._offer_batch(rules, entries[start : start + BATCH], sender, to_front, batch_id, admitted)
        return admitted

    def name_origins(self, rules: CrawlRules, entries: Iterable[Entry]) -> None:
        """For what a caller has handed over. A handler's requests come from pages, and so have a parent."""
        origins = {origin_of(e.url) for e in entries if e.parent is None}
        self._state.sessions.name_origins(rules.id, origins)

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
        if rules.options.scope == "prefix":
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
        sender: Sender,
        to_front: bool,
        call_id: str | None,
        admitted: Admitted,
        ignores_marks: bool = False,
    ) -> None:
        frontier = self._state.frontier
        most_variants = rules.options.max_query_variants if sender == "page" and not to_front else 0
        admit = partial(
            frontier.admit,
            rules.id,
            sender=sender,
            ignores_marks=ignores_marks,
            ignores_dead=rules.probes_dead,
            most_variants=most_variants,
        )

        refused: list[tuple[Entry, Verdict]] = []
        if sender == "page" or (self._matches_quarantine and sender != "again"):
            entries = self._without_barred(entries, sender, refused)
        if rules.has_budget and sender != "again":
            # A redirect's target takes the place of its source, and only pages count.
            pages = [entry for entry in entries if entry.role <= Role.LINK and not entry.redirects]
            over = self._over_limits(rules, pages, admit(pages, is_dry_run=True)[0])
            refused += [(entry, over[entry.id]) for entry in pages if entry.id in over] if over else ()
            entries = [entry for entry in entries if entry.id not in over] if over else entries

        if sender == "page":
            self._pass_on_watches(rules, entries)
        declined, due = admit(entries, to_front=to_front, call_id=call_id)
        duplicates = [entry for entry, ruling in declined if ruling in _DUPLICATE]
        others = [(entry, _REFUSALS[ruling]) for entry, ruling in declined if ruling in _REFUSALS]
        bound, unbound = self._by_marks(rules, [entry for entry, ruling in declined if ruling is Ruling.MARKED], sender)
        (others if sender == "peer" else refused).extend(bound)  # a peer's dead URLs get no result here
        frontier.set_aside(rules.id, [*refused, *(pair for pair in others if pair[1].barrier == "trap")])
        frontier.promote(rules.id, [entry for entry, ruling in declined if ruling is Ruling.PROMOTABLE])

        sitemaps = (self._unread_sitemap(rules, entry) for entry in duplicates if entry.is_sitemap)
        if again := [*filter(None, sitemaps), *self._relabel(rules, duplicates)]:
            due |= frontier.admit(rules.id, again, "refetch")[1]
        if modified := self._modified(rules, duplicates):
            due |= frontier.admit(rules.id, modified, "again")[1]
        admitted.accepted += len(entries) - len(declined) + len(again)
        admitted.duplicates += len(duplicates) - len(again)
        admitted.refused += refused + others
        if due:
            self._on_due(due)
        if unbound:
            self._offer_batch(rules, unbound, sender, to_front, call_id and f"{call_id}:unbound", admitted, True)

    def _by_marks(
        self, rules: CrawlRules, marked: Sequence[Entry], sender: Sender
    ) -> tuple[list[tuple[Entry, Verdict]], list[Entry]]:
        """Those that their marks keep out, and the others."""
        state = self._state
        refusal = partial(marking.refusal, now=state.now(), probes_dead=rules.probes_dead, is_for_peer=sender == "peer")
        known = zip(
            marked, state.marks.read(marked, rules.id), state.sessions.are_public(rules.spec, marked), strict=True
        )
        verdicts = [(entry, refusal(marks, is_public=is_public)) for entry, marks, is_public in known]
        return [(entry, verdict) for entry, verdict in verdicts if verdict], [e for e, v in verdicts if not v]

    def _pass_on_watches(self, rules: CrawlRules, entries: Sequence[Entry]) -> None:
        """What a watched URL redirects to is watched too, and so are the sitemaps that a watched index lists."""
        for entry in entries:
            if entry.is_watched and entry.parent:
                source = Ref(entry.parent, entry.redirects[-1] if entry.redirects else url_id(entry.parent))
                self._state.watches.inherit(rules.id, entry, source, is_redirect=bool(entry.redirects))

    def _modified(self, rules: CrawlRules, duplicates: Sequence[Entry]) -> list[Entry]:
        """The visits to pages for which a watched sitemap gives a newer `lastmod`."""
        dated = {entry.id: entry for entry in duplicates if entry.lastmod}
        visits = []
        for id, (known, verdict) in self._state.results.find_each(rules.id, dated.values()).items():
            # The site's clock is compared with ours only the first time.
            if (dated[id].lastmod or 0) > (known.lastmod or verdict.at or 0):
                visits.append(revalidating(replace(known, lastmod=dated[id].lastmod), (known, verdict)))
        return visits

    def _relabel(self, rules: CrawlRules, duplicates: Sequence[Entry]) -> list[Entry]:
        """For handlers' requests and redirects' targets. Return those to fetch again."""
        labelled = [e for e in duplicates if e.role == Role.SEED and e.parent and (e.label or e.meta or e.render)]
        if not labelled:
            return []
        # The render stage passes on whatever needs no browser.
        stages = [self._render_stage] if any(map(rules.may_render, labelled)) else rules.handlers_among(self._handlers)
        return self._state.labels.relabel(rules.id, labelled, ",".join(stages))

    def _unread_sitemap(self, rules: CrawlRules, sitemap: Entry) -> Entry | None:
        """A sitemap that came in as a seed or a link is fetched once more, to be read."""
        known = self._state.frontier.waiting_entry(rules.id, host_of(sitemap.url), sitemap.id)
        copy = known and known.previous
        if known is None and (stored := self._state.results.find(rules.id, sitemap)):
            known, copy = stored[0] if 200 <= (stored[1].status or 0) < 400 else None, stored_copy(*stored)
        # A missing sitemap often redirects to the home page.
        is_page = target_of(sitemap.url) == "/" or (copy and media_type(copy.content_type) in HTML_TYPES)
        if known is None or known.is_sitemap or known.is_sent_once or (sitemap.redirects and is_page):
            return None
        return afresh(known, is_also_sitemap=True, previous=None, previous_links=(), recheck=False, nesting=0)

    def _without_barred(
        self, entries: Sequence[Entry], sender: Sender, refused: list[tuple[Entry, Verdict]]
    ) -> list[Entry]:
        passed = []
        for entry in entries:
            if verdict := self.static_quarantine(entry.url):
                refused.append((entry, verdict))
            elif sender == "page" and not entry.redirects and (trap := trap_reason(entry.url)):
                refused.append((entry, Verdict("refused", f"trap: {trap}", barrier="trap")))
            else:
                passed.append(entry)
        return passed

    def _over_limits(
        self, rules: CrawlRules, pages: Sequence[Entry], would_decline: Sequence[tuple[Entry, Ruling]]
    ) -> dict[bytes, Verdict]:
        """Spend the budget on the pages that would be accepted. Return the refusals, by id."""
        declined = {entry.id: ruling for entry, ruling in would_decline}
        new = [entry for entry in pages if entry.id not in declined]
        rulings = self._state.crawls.spend_budget(rules.id, rules.options, new) if new else []
        over = {entry.id: ruling for entry, ruling in zip(new, rulings, strict=True) if ruling is not Ruling.ACCEPTED}
        # Once the pages over the budget are left out, a variant could get in that has paid nothing.
        over |= {id: ruling for id, ruling in declined.items() if ruling is Ruling.TOO_MANY_VARIANTS}
        return {id: _REFUSALS[ruling] for id, ruling in over.items()}
