"""The one place where a crawl's status is built."""

from hostwise._core.state.state import State
from hostwise._model.reports import Status, to_failure
from hostwise._settings.model import TURN_STAGES


def read_status(state: State, crawl_id: str, name: str) -> Status:
    counts = state.crawls.counts(crawl_id)
    if is_finished := not counts.has_work:
        # Partitions are read one after another, and a link may have moved to one that was already read.
        results, counts = counts.results, state.crawls.counts(crawl_id)
        is_finished = not counts.has_work and counts.results == results
        state.crawls.check_exists(crawl_id)
    halts = [to_failure(halt) for halt in state.failures.halts(crawl_id)]
    is_fetching = counts.waiting and not counts.is_paused and not any(halt.stage in TURN_STAGES for halt in halts)
    is_moving = is_fetching and not state.memory.trouble()
    rate, time_left = _outlook(state, crawl_id, counts.waiting) if is_moving else (None, None)
    return Status(
        name=name,
        state="finished" if is_finished else "halted" if halts else "paused" if counts.is_paused else "running",
        waiting=counts.waiting,
        done=sum(counts.outcomes.values()),
        handling=counts.jobs,
        outcomes=counts.outcomes,
        halts=halts,
        failures=state.failures.count(crawl_id),
        rate=rate,
        time_left=time_left,
        watched=counts.watched,
        is_paused=counts.is_paused,
        is_cancelled=counts.is_cancelled,
        trouble=state.trouble.current() if is_fetching else [],
        requests=counts.requests,
        bytes_fetched=counts.bytes_fetched,
        bytes_stored=max(0, sum(counts.stored.values()) + sum(counts.corrections.values())),
    )


def why_not_fetching(state: State, crawl_id: str) -> str | None:
    """What the crawl is, if it starts no request until someone resumes it."""
    counts = state.crawls.counts(crawl_id)
    if counts.closes_at and counts.closes_at <= state.now():
        return "cancelled" if counts.is_cancelled else "past its time limit"
    if counts.is_paused:
        return "paused"
    return "halted" if any(halt.stage in TURN_STAGES for halt in state.failures.halts(crawl_id)) else None


def _outlook(state: State, crawl_id: str, waiting: int) -> tuple[float | None, float | None]:
    """The rate, and the time left."""
    reading, now = state.meters.read(crawl_id), state.now()
    rate = reading.rate(now) if reading else None
    if not (reading and rate) or reading.has_stalled(now):
        return rate, None
    return rate, max(waiting / rate, state.hosts.longest_pause(crawl_id))
