"""The browser. Its pages are jobs of the slice `_handlers`, and its requests are tickets."""

from collections.abc import Iterable, Sequence
from typing import Any

from hostwise._core.frontier.rules import CrawlRules
from hostwise._core.slices import Rendered, Slice
from hostwise._core.state.keys import Key
from hostwise._model.records import Entry, Outcome, Verdict
from hostwise._render.renderings import FOLDER, Renderings


class Render(Slice):
    keys = (
        Key("renderings:<crawl>", "hash", "Which way each page went, and its files"),
        Key("subrequests:<crawl>:<id>:<time>", "string", "Where a page stood when it was put back", expires=True),
        Key("page_kinds:<host>", "set", "The kinds of page that `auto` tells apart", expires=True),
        Key("lesson:<host>:<kind>", "hash", "Whether rendering has helped pages of a kind", expires=True),
        Key("probes:<host>:<kind>", "sorted set", "The pages that are being rendered to find out", expires=True),
        Key("skipped:<crawl>:<host>:<kind>", "list", "The newest ids that were left plain", expires=True),
        Key("render_again:<crawl>", "set", "Those of them that turned out to need a browser", expires=True),
    )
    folders = (FOLDER,)
    _is_known = False

    def stages_for(self, crawl: CrawlRules, entry: Entry, outcome: Outcome) -> Sequence[str]:
        """Also a page that has not changed: an app's data can change under the same shell."""
        if not crawl.may_render(entry):
            return ()
        if not self._is_known:  # a supervisor starts its browsers only once the stage is in use
            self.state.fleet.make_known([self.settings.render_stage])
            self._is_known = True
        return [self.settings.render_stage]

    def stage(self, name: str) -> Any:
        if name != self.settings.render_stage:
            return None
        from hostwise._render.stage import RenderStage  # needs the extra `browser`

        return RenderStage(self.settings, self.state)

    def tidy(self, crawl: CrawlRules, expired_before: float | None) -> None:
        Renderings(self.state).discard_unnamed(crawl, expired_before)

    def files(self, crawl_id: str) -> Iterable[tuple[str, int]]:
        return Renderings(self.state).files(crawl_id)

    def rendered(self, crawl: CrawlRules, entry: Entry, verdict: Verdict) -> Rendered | None:
        renderings = Renderings(self.state)
        found = renderings.find(crawl.id, entry, verdict) if crawl.may_render(entry) else None
        return renderings.open(crawl.id, entry, found) if found and found.document else None

    def explain(self, crawl_id: str, entry: Entry, verdict: Verdict) -> Iterable[str]:
        found = Renderings(self.state).find(crawl_id, entry, verdict)
        return found.explained() if found else ()


SLICE = Render
