"""What the command line asks of every workload."""

import contextlib
import dataclasses
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

from tests.bench.crawlers import RUNNERS


@dataclass(frozen=True)
class Plan:
    scale: float = 1.0
    crawlers: tuple[str, ...] = ("hostwise", "Scrapy", "wget")
    against: Path | None = None  # the Python of another installation
    throttles_scrapy: bool = False
    chart: Path | None = None
    assignments: tuple[str, ...] = ()
    scrapy_settings: dict = field(default_factory=dict)

    def scaled(self, count, least=1):
        return max(least, round(count * self.scale))

    @property
    def hostwise_flags(self):
        return tuple(word for assignment in self.assignments for word in ("--set", assignment))

    def adjusted(self, job):
        return dataclasses.replace(
            job,
            hostwise_flags=job.hostwise_flags + self.hostwise_flags,
            scrapy_settings=job.scrapy_settings | self.scrapy_settings,
        )

    def crawl(self, crawler, job, *, may_lose_pages=False):
        """Run the job on a new web. Return its `Cost` and the server's `Seen`."""
        with scratch() as folder, job.web.serving(folder) as server:
            cost = RUNNERS[crawler](self.adjusted(job), server, folder)
            seen = server.seen() if may_lose_pages else server.check_all_fetched()
        roles = ", ".join(f"{role} {seconds:.2f}" for role, seconds in cost.cpu_by_role.items())
        note(
            f"  {crawler}: {seen.pages} pages on {seen.connections} connections in {cost.wall:.1f} s; "
            f"CPU {cost.cpu:.2f} s ({roles})"
        )
        return cost, seen


@contextlib.contextmanager
def scratch():
    with tempfile.TemporaryDirectory(prefix="hostwise-bench-") as folder:
        yield Path(folder)


def note(text):
    print(text, file=sys.stderr, flush=True)
