"""Adding URLs to those that a crawl watches, and taking them out."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import timedelta
from itertools import islice

import msgspec

from hostwise._core.frontier.admission import Admission
from hostwise._core.frontier.intake import take_in
from hostwise._core.frontier.rules import CrawlRules
from hostwise._core.frontier.runs import Runs
from hostwise._core.state.state import State
from hostwise._errors import UsageError
from hostwise._model.receipt import Receipt, Rejection
from hostwise._model.records import Entry, Keyed
from hostwise._settings.model import Settings
from hostwise._settings.units import parse_duration
from hostwise._watch.store import Watch, Watches

Every = float | str | timedelta | Sequence[float | str | timedelta]

_AT_ONCE = 500
_SHORTEST, _LONGEST = 0.1, 3650 * 86400


def interval_of(every: Every) -> tuple[float, float]:
    """The shortest and the longest wait, from one duration, a pair of them, or text such as "5m..7d"."""
    parts = every.split("..") if isinstance(every, str) else every if isinstance(every, Sequence) else [every]
    try:
        seconds = [float(parse_duration(part)) for part in parts]
    except ValueError as error:
        raise UsageError(f"bad every {every!r:.80}: {error}") from None
    if len(seconds) not in (1, 2) or not _SHORTEST <= seconds[0] <= seconds[-1] <= _LONGEST:
        raise UsageError(
            f"bad every {every!r:.80}: give one duration, or a shortest and a longest, from 100ms to ten years"
        )
    return seconds[0], seconds[-1]


def watch(state: State, settings: Settings, crawl_id: str, items: Iterable[Entry | Rejection], every: Every) -> Receipt:
    """New URLs are queued. Known ones count as duplicates, and are watched from their last result on."""
    (shortest, longest), runs = interval_of(every), Runs(state, settings, crawl_id)
    rules = CrawlRules(runs.spec())
    rules.probes_dead = True  # whoever watches a URL that is known to be dead waits for it to come back

    def with_interval(old: Watch | None) -> Watch:
        kept = old or Watch(shortest, longest).respread()
        return msgspec.structs.replace(kept, shortest=shortest, longest=longest, source=None, is_redirect=False)

    def watched(remaining: Iterator[Entry | Rejection]) -> Iterator[Entry | Rejection]:
        while batch := list(islice(remaining, _AT_ONCE)):
            entries = [item for item in batch if isinstance(item, Entry)]
            for entry in entries:
                entry.url, entry.is_watched, entry.recheck = rules.clean(entry.url, entry.render), True, True
            if rules.spec.has_given_ids:
                state.frontier.restore_ids(crawl_id, entries)
            Watches(state.database).update(crawl_id, entries, with_interval)
            yield from batch

    Watches(state.database).note_use(crawl_id)
    state.crawls.keep_changes(crawl_id, rules.options.change_history)
    try:
        return take_in(Admission(state, settings), rules, watched(iter(items)), "caller")
    finally:
        state.crawls.keep_changes(crawl_id, rules.options.change_history)  # its URLs may be in more partitions now


def unwatch(state: State, crawl_id: str, requests: Iterable[Keyed]) -> int:
    """Return how many were watched. Their results stay."""
    removed, remaining = 0, iter(requests)
    while batch := list(islice(remaining, _AT_ONCE)):
        removed += Watches(state.database).update(crawl_id, batch, lambda _: None)
    return removed
