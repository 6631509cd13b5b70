"""A worker's WARC files, as the store stage sees them."""

from collections.abc import Sequence

from gevent.lock import Semaphore
from gevent.threadpool import ThreadPool

from hostwise._archive.records import Capture, WarcLocation
from hostwise._archive.writer import WarcWriter
from hostwise._errors import StorageError


class WarcStore:
    def __init__(self, writer: WarcWriter) -> None:
        self.gather_for = writer.gather_for  # how long a turn should hold pages, so that they share an upload
        self._writer = writer
        self._disk_thread, self._flushing = ThreadPool(1), Semaphore()
        self._flush_failure: StorageError | None = None

    def write(self, captures: Sequence[Capture], spare: float) -> list[WarcLocation]:
        """Return once other processes can read the records. A failed flush fails the next write, and only that."""
        try:
            if self._flush_failure is None:
                self._writer.confirm(locations := self._writer.append(captures), spare=spare)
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
            return error
        return None
