"""Which stages get a page after its commit: the browser, the handlers, or none."""

from collections.abc import Callable

from hostwise._core.frontier.rules import CrawlRules
from hostwise._core.state.leases import Disposition
from hostwise._handlers.jobs import Jobs
from hostwise._model.records import Role
from hostwise._settings.model import Settings


class NextStages:
    def __init__(self, jobs: Jobs, settings: Settings, rules_of: Callable[[str, int], CrawlRules]) -> None:
        self._jobs, self._settings, self._rules_of = jobs, settings, rules_of
        self._has_rendered = False

    def add_to(self, change: Disposition) -> Disposition:
        queued = change.queued
        if change.outcome not in ("fetched", "not_modified") or queued.entry.role > Role.REQUISITE:
            return change
        crawl = self._rules_of(queued.crawl_id, queued.revision)
        if crawl.may_render(queued.entry):  # also when unchanged: an app's data can change under the same shell
            return change._replace(stages=self._render_stage())
        handlers = crawl.handlers_among(self._settings.handlers) if change.outcome == "fetched" else ()
        return change._replace(stages=",".join(handlers)) if handlers else change

    def _render_stage(self) -> str:
        """A supervisor starts its browsers only once the stage is known to be in use."""
        if not self._has_rendered:
            self._jobs.make_known([self._settings.render_stage])
            self._has_rendered = True
        return self._settings.render_stage
