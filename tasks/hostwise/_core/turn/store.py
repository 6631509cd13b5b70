"""A worker's WARC files, as the store stage sees them."""

from collections.abc import Sequence

from gevent.lock import Semaphore
from gevent.threadpool import ThreadPool

from hostwise._archive.names import Owner
from hostwise._archive.records import Capture, WarcLocation
from hostwise._archive.writer import WarcWriter
from hostwise._core.frontier.rules import CrawlRules
from hostwise._core.state.tally import Tally
from hostwise._errors import StorageError
from hostwise._trouble import own_cause


class WarcStore:
    def __init__(self, writer: WarcWriter, store: str) -> None:
        self.gather_for = writer.gather_for  # how long a turn should hold pages, so that they share an upload
        self._writer, self._store = writer, store
        self._disk_thread, self._flushing = ThreadPool(1), Semaphore()
        self._flush_failure: StorageError | None = None

    def owner_of(self, crawl: CrawlRules) -> Owner:
        return Owner(crawl.id, self._store, crawl.expiry_step)

    def write(self, captures: Sequence[Capture], spare: float, tally: Tally, *, durably: bool) -> list[WarcLocation]:
        """Return once other processes can read the records. A failed flush fails the next write, and only that."""
        try:
            return self._write(captures, spare, durably)
        finally:
            for crawl_id in {capture.owner.crawl_id for capture in captures}:
                tally.add_stored(crawl_id, self._store, self._writer.take_written(crawl_id))

    def _write(self, captures: Sequence[Capture], spare: float, durably: bool) -> list[WarcLocation]:
        try:
            if self._flush_failure is None:
                self._writer.confirm(locations := self._writer.append(captures), spare=spare)
                if durably:
                    self._writer.make_durable(locations)
                return locations
        except StorageError:
            with self._flushing:  # a flush that is under way may be the cause
                if self._flush_failure is None:
                    raise
        failure, self._flush_failure = self._flush_failure, None
        raise StorageError(f"{failure}; the last records in that file may be lost")

    def flush(self) -> None:
        with self._flushing:
            self._flush_failure = self._disk_thread.apply(self._sync) or self._flush_failure

    def close(self) -> None:
        self._writer.close()

    def _sync(self) -> StorageError | None:
        try:
            self._writer.sync()
        except StorageError as error:
            return None if own_cause(error) else error  # without a descriptor, the next flush does it
        return None
