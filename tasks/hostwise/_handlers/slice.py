"""Handlers, and the jobs by which they and the browser get pages after the commit."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from hostwise._core.chores import Chore
from hostwise._core.frontier.rules import CrawlRules
from hostwise._core.slices import FetchWorker, PendingJob, Slice
from hostwise._core.state.keys import Key
from hostwise._handlers.items import FOLDER, ItemStore, file_name, size_of
from hostwise._handlers.jobs import Jobs
from hostwise._handlers.merging import Merge, Merger
from hostwise._handlers.prompts import Prompter
from hostwise._model.records import Entry, Outcome, Role

_MOST_TRIES = 3


class Handlers(Slice):
    keys = (
        Key(
            "jobs:<crawl>:<stage>", "sorted set", "The ids that wait for a stage, by their time", names_in="job_stages"
        ),
        Key("job_retries:<crawl>:<stage>", "hash", "Their attempts so far", names_in="job_stages"),
        Key(
            "job_crashes:<crawl>:<stage>", "hash", "How often each has killed or hung a process", names_in="job_stages"
        ),
        Key("job_backlog:<crawl>:<stage>", "list", "The ids that wait behind a long queue", names_in="job_stages"),
        Key("outputs:<crawl>:<stage>", "hash", "The file with each row's items", names_in="job_stages"),
        Key("expired_items:<crawl>", "set", "The files that still hold items which have expired"),
        Key("job_heads:<stage>", "sorted set", "Crawls by their first job", lists_crawls=True, names_in="job_stages"),
        Key("job_stages", "set", "The stages that have had jobs"),
        Key("claims", "sorted set", "The jobs that run, by their deadline"),
        Key("claim_tokens", "hash", "Who holds each"),
        Key("claims_to_repeat", "set", "Those whose page has changed while they ran"),
        Key("job_failed:<stage>:<id>", "string", "How many jobs had got through when it began to fail", expires=True),
        Key(
            "meta:job_deaths:<stage>:<n>", "set", "The ids that killed a process while no job got through", expires=True
        ),
        Key("meta:job_excused:<stage>:<id>", "string", "It was one of many such", expires=True),
        Key("meta:alone:<stage>", "string", "The lock under which one suspect runs", expires=True),
        Key(
            "meta:new_item_files",
            "sorted set",
            "Crawls by their files of items since the last merge",
            lists_crawls=True,
        ),
        Key("meta:latest_handlers", "string", "Those of the worker that started last"),
    )
    folders = (FOLDER,)
    _prompter: Prompter | None = None

    def stages_for(self, crawl: CrawlRules, entry: Entry, outcome: Outcome) -> Sequence[str]:
        is_news = (outcome == "fetched" or entry.is_unhandled) and entry.role <= Role.REQUISITE
        return crawl.handlers_among(self.settings.handlers) if is_news else ()

    def after_commit(self, partition: int, stages: Sequence[str]) -> None:
        if self._prompter:
            self._prompter.note(stages, partition)

    def chores(self, worker: FetchWorker) -> Iterable[Chore]:
        Jobs(self.state).register_handlers(self.settings.handlers)
        self._prompter = Prompter(worker, self.settings, Jobs(self.state))
        merger = Merger(self.state)
        return [Chore(self._prompter.work, 0.0), Chore(merger.work, 2.0, merger.finish)]

    def stage(self, name: str) -> Any:
        from hostwise._handlers.stage import HandlerStage

        return HandlerStage(name, self.settings, self.state) if name in self.settings.handlers else None

    def demand(self) -> Mapping[str, int]:
        return Jobs(self.state).sweep_all()

    def on_restart(self) -> None:
        Jobs(self.state).sweep_all(is_all_lost=True)

    def tidy(self, crawl: CrawlRules, expired_before: float | None) -> None:
        for _ in range(_MOST_TRIES):
            merge = Merge(self.state, crawl.id, crawl.expiry_step)
            if merge.run(takes_all_small=not expired_before, stale_before=expired_before or math.inf):
                break

    def files(self, crawl_id: str) -> Iterable[tuple[str, int]]:
        for handler, _, stems in ItemStore(self.state).indexes(crawl_id):
            yield from ((file_name(crawl_id, handler, stem), size_of(stem)) for stem in set(stems.values()))

    def pending_jobs(self, crawl_id: str, partition: int, ids: Sequence[bytes]) -> Iterable[PendingJob]:
        return Jobs(self.state).pending(crawl_id, partition, ids)


SLICE = Handlers
