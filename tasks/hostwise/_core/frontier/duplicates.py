"""Duplicates that add something to the request which the crawl has: that it is a sitemap or a seed, or a label."""

from collections.abc import Sequence

from msgspec.structs import replace

from hostwise._core.frontier.requeue import afresh, requeue
from hostwise._core.frontier.rules import CrawlRules
from hostwise._core.slices import stages_for
from hostwise._core.state.state import State
from hostwise._model.records import Copy, Entry, Role, decode_result, stored_copy
from hostwise._web.charset import HTML_TYPES, media_type
from hostwise._web.urls import host_of, target_of


def reconsider(state: State, crawl: CrawlRules, duplicates: Sequence[Entry]) -> int:
    """Update the crawl's requests from their duplicates.

    Return how many will be fetched or read anew because of that.
    """
    _make_seeds(state, crawl, duplicates)
    left = list({entry.id: entry for entry in reversed(duplicates) if entry.is_sitemap or _is_labelled(entry)}.values())
    widened: set[bytes] = set()

    def edit(offered: Entry, known: Entry) -> Entry | None:
        new = _as_sitemap(offered, known, known.previous) if offered.is_sitemap else _relabelled(offered, known)
        if new and (offered.is_sitemap or known.role == Role.CHECKED):
            widened.add(offered.id)
        return new

    while left:
        finished, left, again = state.frontier.edit(crawl.id, left, edit), [], list[Entry]()
        for offered in finished:
            partition = state.database.partition_of(host_of(offered.url))
            for _, row in state.results.rows_by_id(crawl.id, partition, [offered.id]):
                known, verdict = decode_result(row)
                if offered.is_sitemap:
                    new = _as_sitemap(offered, known, stored_copy(known, verdict))
                    if new and 200 <= (verdict.status or 0) < 400:
                        again.append(new)
                elif not (new := _relabelled(offered, known)):
                    continue
                elif known.role == Role.CHECKED or (verdict.redirect_to and not known.is_sent_once):
                    # To read its links, or to label its target.
                    again.append(offered)
                else:
                    stages = stages_for(state, crawl, new, "fetched") if stored_copy(known, verdict) else ()
                    if not state.frontier.revise(crawl.id, new, verdict, seen=row, stages=stages):
                        state.crawls.check_exists(crawl.id)
                        left.append(offered)
        if requeue(state, crawl.id, again):
            widened.update(entry.id for entry in again)
    return len(widened)


def _make_seeds(state: State, crawl: CrawlRules, duplicates: Sequence[Entry]) -> None:
    """A link that the user then asks for stays in the crawl, even when nothing links to it any more."""
    given = [entry for entry in duplicates if entry.parent is None and entry.role == Role.SEED and crawl.finds_urls]

    def as_seed(_: Entry, known: Entry) -> Entry | None:
        return replace(known, role=Role.SEED) if known.role == Role.LINK else None

    finished = state.results.find_each(crawl.id, state.frontier.edit(crawl.id, given, as_seed))
    for link in (known for known, _ in finished.values() if known.role == Role.LINK):
        partition = state.database.partition_of(host_of(link.url))
        for _, row in state.results.rows_by_id(crawl.id, partition, [link.id]):
            known, verdict = decode_result(row)
            state.frontier.revise(crawl.id, replace(known, role=Role.SEED), verdict, seen=row, stages=())


def _is_labelled(entry: Entry) -> bool:
    """Whether it brings a label, meta or `render`, as a handler's request or a redirect's target can."""
    return entry.role == Role.SEED and bool(entry.parent and (entry.label or entry.meta or entry.render))


def _relabelled(offered: Entry, known: Entry) -> Entry | None:
    """A request's label and meta win over a plain link's, and over those from an older version of the same parent."""
    given = {"label": offered.label, "meta": offered.meta, "render": offered.render}
    is_newer = known.parent == offered.parent and (offered.parent_at or 0) > (known.parent_at or 0)
    is_outdated = is_newer and any(getattr(known, name) != value for name, value in given.items())
    if known.role == Role.SITEMAP or (known.role == Role.SEED and not is_outdated):
        return None
    depth = offered.depth if known.role == Role.CHECKED else known.depth
    origin = {"parent": offered.parent, "parent_at": offered.parent_at}
    return replace(known, role=Role.SEED, depth=depth, is_unhandled=True, **given, **origin)


def _as_sitemap(offered: Entry, known: Entry, copy: Copy | None) -> Entry | None:
    """A sitemap that came in as a seed or a link has not been read as one."""
    # A missing sitemap often redirects to the home page.
    is_page = target_of(offered.url) == "/" or (copy and media_type(copy.content_type) in HTML_TYPES)
    if known.is_sitemap or known.is_sent_once or (offered.redirects and is_page):
        return None
    return afresh(known, is_also_sitemap=True, previous=None, previous_links=(), recheck=False, nesting=0)
