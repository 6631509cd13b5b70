"""A host's gate: its block and its pace, shared by everything that talks to the host."""

import random
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

import msgspec

from _hostwise_redis.database import Database
from _hostwise_redis.scripts import Call, milliseconds, new_call_id
from hostwise_backoff._curve import Block, Curve, after_signal, after_success, forgotten_at, imposed
from hostwise_backoff._pace import PACE_LIFETIME, Pace
from hostwise_backoff._scripts import script
from hostwise_backoff._signals import Signal

INCIDENTS_KEPT_PER_PARTITION = 10_000
# Most hosts never push back. Keeping their paces for days would cost more memory than their queues.
_PLAIN_PACE_LIFETIME = 600.0

_READ = script("read_gate")
_SWAP_BLOCK = script("swap_block")
_SAVE_PACE = script("save_pace")
_RESERVE = script("reserve_start")


@dataclass(frozen=True, slots=True)
class Gate:
    """Times are epoch seconds on Redis's clock."""

    now: float
    block: Block | None
    pace: Pace | None
    crawl_delay: float
    next_start: float
    queue_ends: float  # the end of the line of clients that were told to come back
    pace_resets: int  # how often an operator has dropped the pace

    @property
    def blocked_for(self) -> float:
        return max(0.0, self.block.until - self.now) if self.block else 0.0


@dataclass(frozen=True, slots=True)
class Reservation:
    """With `granted`, start after `wait` seconds. Without, ask again after them."""

    granted: bool
    wait: float


def decode_block(stored: bytes | None) -> Block | None:
    return msgspec.json.decode(stored, type=Block) if stored else None


def decode_gate(reply: list[bytes | None]) -> Gate:
    """Read what `gate_fields` in shared/gate.lua returns."""
    now, block, pace, crawl_delay, next_start, queue_ends, pace_resets = reply
    return Gate(
        now=int(now or 0) / 1000,
        block=decode_block(block),
        pace=msgspec.json.decode(pace, type=Pace) if pace else None,
        crawl_delay=float(crawl_delay or 0),
        next_start=int(next_start or 0) / 1000,
        queue_ends=int(queue_ends or 0) / 1000,
        pace_resets=int(pace_resets or 0),
    )


class Gates:
    def __init__(self, database: Database) -> None:
        self._database = database

    def read(self, host: str) -> Gate:
        asked_at = time.monotonic()
        reply = self._database.run(_READ(self._database.prefix_of(host), host=host))
        self._database.clock.observe(reply[0], asked_at)
        return decode_gate(reply)

    def read_many(self, hosts: Iterable[str]) -> list[Gate]:
        replies = self._database.run_many([_READ(self._database.prefix_of(host), host=host) for host in hosts])
        return [decode_gate(reply) for reply in replies]

    def signal(self, host: str, signal: Signal, *, curve: Curve) -> tuple[Block, bool]:
        """Report a throttle signal. Return the block, and whether it is a new incident."""

        def escalate(previous: Block | None, now: float) -> Block:
            return after_signal(
                previous, now=now, cause=signal.cause, retry_after=signal.retry_after, curve=curve, random=random.random
            )

        previous, block = self._update(host, escalate, curve)
        assert block is not None
        return block, previous is None or previous.started != block.started

    def succeeded(self, host: str, curve: Curve) -> None:
        self._update(host, lambda previous, _: previous and after_success(previous), curve)

    def impose(self, host: str, seconds: float, *, cause: str, curve: Curve) -> None:
        def extend(previous: Block | None, now: float) -> Block:
            remembered = previous if previous and now < forgotten_at(previous, curve) else None
            return imposed(remembered, now=now, seconds=seconds, cause=cause)

        self._update(host, extend, curve)

    def lift(self, host: str, curve: Curve) -> None:
        """End the block now and forgive the level."""

        def end(previous: Block | None, now: float) -> Block | None:
            if previous is None:
                return None
            return replace(previous, until=min(now, previous.until), level=0, failing_since=None)

        self._update(host, end, curve)

    def reserve(self, host: str, *, gap: float, patience: float, queue_up: bool = False) -> Reservation:
        """Book the host's next start, if it is at most `patience` seconds away.

        With `queue_up`, a refused caller is told a time behind those refused before it, so that a thousand
        waiting tasks do not all come back for one slot.
        """
        call = _RESERVE(
            self._database.prefix_of(host),
            call_id=new_call_id(),
            host=host,
            gap=milliseconds(gap),
            patience=milliseconds(patience),
            queue_up=queue_up,
        )
        verdict, wait = self._database.run(call)
        return Reservation(verdict == b"granted", wait / 1000)

    def pace_call(self, host: str, pace: Pace | None, crawl_delay: float | None = None, *, resets: int) -> Call:
        """The call that stores a pace and, if given, the Crawl-delay.

        `resets` is from the gate that the pace grew out of. If the pace has been dropped since, it stays dropped.
        """
        stored = msgspec.json.encode(pace) if pace else b""
        has_lesson = crawl_delay or (pace and (pace.limit or pace.refusal or pace.stated))
        lifetime = PACE_LIFETIME if has_lesson else _PLAIN_PACE_LIFETIME
        return _SAVE_PACE(
            self._database.prefix_of(host),
            host=host,
            pace=stored,
            crawl_delay=crawl_delay,
            lifetime=milliseconds(lifetime),
            resets=resets,
        )

    def _update(
        self, host: str, decide: Callable[[Block | None, float], Block | None], curve: Curve
    ) -> tuple[Block | None, Block | None]:
        """Compare and swap, so that the curve is written once, in Python, and racing reports apply in turn."""
        prefix = self._database.prefix_of(host)
        reply = self._database.run(_READ(prefix, host=host))
        while True:
            now, stored = reply[0] / 1000, reply[1] or b""
            previous = decode_block(stored)
            block = decide(previous, now)
            if block is None:
                return previous, None
            is_same = previous is not None and previous.started == block.started
            folded = block.folded - previous.folded if previous and is_same else 0
            cut_short = replace(previous, until=now) if previous and not is_same and now < previous.until else None
            reply = self._database.run(
                _SWAP_BLOCK(
                    prefix,
                    call_id=new_call_id(),
                    host=host,
                    expected=stored,
                    block=msgspec.json.encode(block),
                    started=round(block.started * 1000),
                    ends=milliseconds(block.until),
                    forgotten=milliseconds(forgotten_at(block, curve)),
                    is_new=not is_same,
                    cut_short=cut_short and msgspec.json.encode(cut_short),
                    newly_folded=folded,
                    incidents_kept=INCIDENTS_KEPT_PER_PARTITION,
                )
            )
            if reply == b"swapped":
                return previous, block
