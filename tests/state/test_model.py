"""Random steps on a real Redis, with readers open, checked against plain dictionaries. The test takes the turns."""

import contextlib
import time
from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from itertools import groupby, islice

import pytest
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from hostwise import HostwiseError
from tests.state.driver import Driver, read_in_small_steps, stored_under
from tests.support.fleet import fleet_of

PAGES, WITH_PAGE = 12, ("fetched", "not_modified")
APART = 6  # seconds between answers
EVERY = 0.1  # the shortest that `watch` takes

one_page = st.integers(0, PAGES - 1)
some_pages = st.lists(one_page, min_size=1, max_size=6, unique=True)
priorities = st.sampled_from([0, 5, -5])
outcomes = st.lists(st.sampled_from(["fetched", "fetched", "not_modified", "http_error", "dead"]), min_size=1)

handled = []


def handler(page):
    handled.append((page.url, int(page.text)))
    yield {"version": int(page.text), "part": 1}
    yield {"version": int(page.text), "part": 2}


@dataclass(frozen=True)
class Row:
    """Answers are numbered. `version` is this result's, and `copy` that of the page which is stored for it."""

    outcome: str
    version: int | None
    copy: int | None
    priority: int
    at: int | None  # the answer that dates it
    confirmed: int | None  # the last that found its copy current


@dataclass
class Waiting:
    priority: int
    copy: int | None = None
    confirmed: int | None = None


def summary(result):
    return result.outcome, result.etag and int(result.etag)


def read_results(crawl):
    return ((result.url, summary(result)) for result in crawl.results())


def read_pages(crawl):
    return ((page.url, int(page.text)) for page in crawl.pages())


def read_items(crawl):
    for url, items in groupby(crawl.items(), lambda item: item["_url"]):
        first, second = items
        assert (first["part"], second["part"], first["version"]) == (1, 2, second["version"])
        yield url, first["version"]


def read_changes(crawl):
    return ((summary(change.result)[1], (change.result.url, change.kind)) for change in crawl.changes())


READERS = {"results": read_results, "pages": read_pages, "items": read_items, "changes": read_changes}


class Reader:
    """It owes each row that was there all along, once, in any version that the row has had since it began."""

    def __init__(self, kind, crawl, rows):
        self.kind, self.is_orphan = kind, False
        self._rows, self._owed, self._given, self._versions = READERS[kind](crawl), set(rows), set(), defaultdict(set)
        self.note(rows)

    def note(self, rows):
        self._owed &= set(rows)
        for key, version in rows.items():
            self._versions[key].add(version)

    def advance(self, count=None):
        """Return whether there may be more."""
        try:
            rows = list(islice(self._rows, count))
        except HostwiseError as error:
            if self.is_orphan and "deleted" in str(error):
                return False
            raise
        for key, version in rows:
            assert key not in self._given, f"{self.kind} gave {key} twice"
            assert version in self._versions[key], f"{self.kind} gave a version that {key} has not had meanwhile"
            self._given.add(key)
        assert len(rows) == count or self._owed <= self._given, f"{self.kind} left out {self._owed - self._given}"
        return len(rows) == count


class Crawling(RuleBasedStateMachine):
    def __init__(self, fleet, driver):
        super().__init__()
        self.fleet, self.driver, self.hosts = fleet, driver, [driver.host_in(0), driver.host_in(1)]
        self.urls = [f"http://{self.hosts[number % 2]}/{number}" for number in range(PAGES)]
        self.readers, self.tickets = [], []
        # Answers are dated some minutes back, so no step depends on how quickly it follows another.
        self.version, self.began = 0, time.time() - 3400
        self.name = fleet.crawl().name
        self.start_afresh()

    def start_afresh(self):
        self.crawl = self.fleet.crawler.crawl(self.name)
        self.rows, self.waiting, self.watched, self.urgent = {}, {}, set(), set()
        self.jobs, self.items, self.changes, self.last_change = [], {}, {}, {}
        self.awaited, self.compacted = defaultdict(list), None
        self.is_cancelled = self.logs_changes = False

    def teardown(self):
        try:
            for reader in self.readers:
                reader.advance()
        finally:
            self.crawl.delete()

    # The model

    def expected(self, kind):
        return {
            "results": {url: (row.outcome, row.version) for url, row in self.rows.items()},
            "pages": {url: row.copy for url, row in self.rows.items() if row.copy},
            "items": self.items,
            "changes": self.changes,
        }[kind]

    def finished(self, urls):
        return [url for url in urls if url in self.rows and url not in self.waiting]

    def offer(self, url, priority):
        """Return whether it is queued."""
        if url in self.waiting:
            self.waiting[url].priority = max(priority, self.waiting[url].priority)
        elif url not in self.rows:
            self.waiting[url] = Waiting(priority)
            if not self.is_cancelled:
                return True
            self.end(url, "expired")
        return False

    def revisit(self, url, priority=None):
        row = self.rows[url]
        self.waiting[url] = Waiting(row.priority if priority is None else priority, row.copy, row.confirmed)

    def end(self, url, outcome, version=None):
        waiting = self.waiting.pop(url)
        self.urgent.discard(url)
        if self.logs_changes and (kind := self.kind_of_change(url, outcome, waiting.copy)):
            self.changes[version], self.last_change[url] = (url, kind), kind
        copy = version if outcome == "fetched" else None if outcome == "dead" else waiting.copy
        confirmed = version if outcome in WITH_PAGE else waiting.confirmed
        self.rows[url] = Row(outcome, version, copy, waiting.priority, version, confirmed)
        if outcome == "fetched":
            self.jobs.append((url, version))
        elif outcome == "dead":
            self.items.pop(url, None)
        self.tickets += [(ticket, url, (outcome, version)) for ticket in self.awaited.pop(url, ())]

    def kind_of_change(self, url, outcome, copy):
        last = self.last_change.get(url)
        was_there = last != "gone" if last else copy or (url in self.rows and self.rows[url].outcome in WITH_PAGE)
        if outcome == "fetched":
            return "changed" if was_there else "new"
        return "gone" if outcome == "dead" and last != "gone" and (was_there or url in self.watched) else None

    def warns_if_cancelled(self):
        return pytest.warns(UserWarning, match="is cancelled") if self.is_cancelled else contextlib.nullcontext()

    # The steps

    @initialize(count=st.sampled_from([9, 9, PAGES, 1]), is_watched=st.booleans(), is_compacted=st.booleans())
    def begin_with_a_crawl_that_has_run(self, count, is_watched, is_compacted):
        self.watch(range(count)) if is_watched else self.enqueue(range(count), 0)
        self.fetch_all(["fetched"])
        self.run_jobs()
        if is_compacted:
            self.compact()
        for kind in READERS:
            self.open_reader(kind, 1)

    @rule(pages=some_pages, priority=priorities)
    def enqueue(self, pages, priority):
        urls = [self.urls[page] for page in pages]
        assert self.crawl.enqueue(urls, priority=priority).accepted == sum(self.offer(url, priority) for url in urls)

    @rule(page=one_page, priority=priorities, max_age=st.sampled_from(["1h", 0]))
    def submit(self, page, priority, max_age):
        url = self.urls[page]
        ticket, row = self.crawl.submit(url, priority=priority, max_age=max_age), self.rows.get(url)
        self.offer(url, priority)
        if max_age and row and row.outcome in WITH_PAGE:
            self.tickets.append((ticket, url, (row.outcome, row.version)))
        elif self.is_cancelled:
            self.tickets.append((ticket, url, ("expired", None)))
        else:
            if url not in self.waiting:
                self.revisit(url, priority)
            self.awaited[url].append(ticket)
        self.urgent |= {url} & set(self.waiting)

    @precondition(lambda self: self.waiting)
    @rule(partition=st.integers(0, 1), outcomes=outcomes)
    def commit(self, partition, outcomes):
        host, outcomes = self.hosts[partition], list(outcomes)

        def on_host():
            return [waiting for url, waiting in self.waiting.items() if host in url]

        def answer(url):
            rivals = [
                w.priority for u, w in self.waiting.items() if host in u and (u in self.urgent) == (url in self.urgent)
            ]
            assert self.waiting[url].priority == max(rivals)
            if (outcome := outcomes.pop(0)) == "not_modified" and not self.waiting[url].copy:
                outcome = "fetched"
            self.version += 1
            self.end(url, outcome, self.version)
            return self.driver.verdict(self.crawl, url, outcome, self.began + self.version * APART, str(self.version))

        if count := min(len(outcomes), len(on_host())):
            left = len(outcomes) - count
            self.driver.take_turn(host, count, answer)
            assert len(outcomes) == left

    @precondition(lambda self: self.waiting)
    @rule(outcomes=outcomes)
    def fetch_all(self, outcomes):
        for partition in (0, 1):
            self.commit(partition, outcomes * PAGES)

    @rule(pages=some_pages)
    def retry(self, pages):
        urls = [self.urls[page] for page in pages]
        queued = [] if self.is_cancelled else self.finished(urls)
        with self.warns_if_cancelled():
            assert self.crawl.retry(urls=urls) == len(queued)
        for url in queued:
            row = self.rows[url]
            self.waiting[url] = Waiting(row.priority, None if row.outcome in WITH_PAGE else row.copy, row.confirmed)

    @precondition(lambda self: self.rows)
    @rule(pages=st.none() | some_pages)
    def refresh(self, pages):
        urls = pages and [self.urls[page] for page in pages]
        queued = [] if self.is_cancelled else self.finished(urls or self.urls)
        with self.warns_if_cancelled():
            assert self.crawl.refresh(urls=urls) == len(queued)
        self.logs_changes |= not self.is_cancelled
        for url in queued:
            self.revisit(url)

    @precondition(lambda self: self.rows)
    @rule(outcomes=outcomes, runs_jobs=st.booleans(), compacts=st.booleans())
    def go_a_whole_round(self, outcomes, runs_jobs, compacts):
        """Single steps seldom get this far."""
        steps = [self.resume] * self.is_cancelled + [lambda: self.refresh(None), *[self.overflow] * compacts]
        steps.append(lambda: self.fetch_all(outcomes))
        for step in steps + [self.run_jobs] * runs_jobs + [self.compact] * compacts:
            step()
            self.show_open_readers_what_is_there()

    @rule(pages=some_pages)
    def watch(self, pages):
        urls = [self.urls[page] for page in pages]
        self.watched.update(urls)
        self.logs_changes = True
        assert self.crawl.watch(urls, every=EVERY).accepted == sum(self.offer(url, 0) for url in urls)

    @precondition(lambda self: self.watched)
    @rule(pages=some_pages)
    def unwatch(self, pages):
        urls = {self.urls[page] for page in pages}
        assert self.crawl.unwatch(urls) == len(urls & self.watched)
        self.watched -= urls

    @precondition(lambda self: self.finished(self.watched) and not self.jobs)
    @rule()
    def let_all_visits_come_due(self):
        time.sleep(1.2 * EVERY)
        self.driver.queue_visits()
        for url in () if self.is_cancelled else self.finished(self.watched):
            self.revisit(url)

    @precondition(lambda self: self.compacted != (self.rows, self.items))
    @rule()
    def compact(self):
        self.compacted = (dict(self.rows), dict(self.items))
        self.crawl.compact()
        assert self.crawl.compact() == 0

    @precondition(lambda self: self.waiting)
    @rule()
    def overflow(self):
        self.driver.overflow(self.crawl)

    @precondition(lambda self: self.rows)
    @rule(spared=st.integers(0, 2 * PAGES))
    def expire(self, spared):
        last = self.version - spared
        self.driver.expire(self.crawl, before=self.began + (last + 0.9) * APART)
        self.changes = {version: change for version, change in self.changes.items() if version > last}
        for url, row in list(self.rows.items()):
            is_old = row.at is not None and row.at <= last
            if url in dict(self.jobs) or not (is_old or (row.copy and row.confirmed <= last)):
                continue
            if is_old and row.outcome == "expired" and url in self.watched and url not in self.waiting:
                continue  # nothing is left of it but the request
            self.items.pop(url, None), self.last_change.pop(url, None)
            if url in self.waiting:
                self.waiting[url].copy = None
            if not is_old:
                self.rows[url] = replace(row, copy=None)
            elif url in self.watched and url not in self.waiting:
                self.rows[url] = replace(row, outcome="expired", version=None, copy=None)
            else:
                del self.rows[url]

    @rule()
    def reprocess(self):
        pages = self.expected("pages")
        assert self.crawl.reprocess() == len(pages)
        self.jobs += pages.items()

    @precondition(lambda self: self.jobs)
    @rule()
    def run_jobs(self):
        handled.clear()
        self.driver.run_jobs()
        pages = self.expected("pages")
        assert sorted(handled) == sorted((url, pages[url]) for url in dict(self.jobs) if url in pages)
        self.items.update(handled)
        self.jobs = []

    @precondition(lambda self: self.waiting)
    @rule()
    def cancel(self):
        self.crawl.cancel()
        self.is_cancelled = True
        for url in list(self.waiting):
            self.end(url, "expired")

    @precondition(lambda self: self.is_cancelled)
    @rule()
    def resume(self):
        self.crawl.resume()
        self.is_cancelled = False
        expired = {url: row for url, row in self.rows.items() if row.outcome == "expired"}
        self.waiting = {url: Waiting(row.priority, row.copy, row.confirmed) for url, row in expired.items()}

    @precondition(lambda self: self.version > 2 * PAGES and self.rows)
    @rule()
    def delete(self):
        stored = stored_under(self.fleet, self.crawl)
        self.crawl.delete()
        assert stored() == ([], [])
        for reader in self.readers:
            reader.is_orphan = True
        for url in list(self.waiting):
            self.end(url, "expired")
        self.start_afresh()

    @rule(kind=st.sampled_from(list(READERS)), count=st.integers(1, 3))
    def open_reader(self, kind, count):
        if (reader := Reader(kind, self.crawl, self.expected(kind))).advance(count):
            self.readers.append(reader)

    @precondition(lambda self: self.readers)
    @rule(count=st.integers(1, 3))
    def advance_readers(self, count):
        self.readers = [reader for reader in self.readers if reader.advance(count)]

    # After each step

    @invariant()
    def a_new_reader_gives_what_is_there_now(self):
        for kind, read in READERS.items():
            assert sorted(read(self.crawl)) == sorted(self.expected(kind).items()), kind

    @invariant()
    def show_open_readers_what_is_there(self):
        for reader in self.readers:
            if not reader.is_orphan:
                reader.note(self.expected(reader.kind))

    @invariant()
    def the_status_counts_each_request_once(self):
        status, finished = self.crawl.status(), self.finished(self.urls)
        assert (status.waiting, status.done, status.watched) == (len(self.waiting), len(finished), len(self.watched))
        assert status.outcomes == Counter(self.rows[url].outcome for url in finished)
        assert status.handling == len(dict(self.jobs))
        assert (status.state == "finished") == (not self.waiting and not self.jobs)
        assert status.is_cancelled == self.is_cancelled

    @invariant()
    def tickets_get_their_own_result_and_no_sooner(self):
        self.driver.answer_tickets()
        while self.tickets:
            ticket, url, expected = self.tickets.pop()
            assert ticket.ready()
            result = ticket.get(timeout=30)
            assert (result.url, summary(result)) == (url, expected)
        assert not any(ticket.ready() for tickets in self.awaited.values() for ticket in tickets)


def test_the_state_agrees_with_a_plain_dictionary(tmp_path, monkeypatch):
    read_in_small_steps(monkeypatch)
    with (
        fleet_of(tmp_path, workers=0, partitions=2, handlers={"mine": f"{__name__}:handler"}) as fleet,
        contextlib.closing(Driver(fleet)) as driver,
    ):
        # Shrinking a failure would take minutes.
        run_state_machine_as_test(
            lambda: Crawling(fleet, driver),
            settings=settings(phases=[Phase.generate], max_examples=20, stateful_step_count=30),
        )
