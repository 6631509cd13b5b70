"""A discrete-event simulation of the curve and the pace against rate-limited hosts.

`python -m tests.backoff.simulation` prints its tables, and with `short` only those of short crawls.
"""

import heapq
import math
import sys
from collections import Counter, deque
from dataclasses import dataclass, field, replace
from itertools import pairwise
from random import Random
from statistics import mean, median

from hostwise_backoff._curve import Curve, after_signal
from hostwise_backoff._pace import Pacer
from hostwise_backoff._signals import THROTTLE_STATUSES, Answer, throttle_signal

EPOCH = 1_800_000_000.0
DAY = 86400.0
SAYS = ("nothing", "Retry-After", "RateLimit-Policy", "X-RateLimit")
QUICK = Curve(base=1, decay=5)
DEFAULT = Curve()


@dataclass(frozen=True)
class Host:
    kind: str  # a key of ALL_LIMITERS
    rate: float
    burst: int  # the bucket's size, or the requests in a window
    says: str = "nothing"  # one of SAYS; a host that sends rate headers sends Retry-After too
    changes: tuple = ()  # (seconds from the start, new rate)
    status: int = 429
    flaky: float = 0.0  # the share of requests refused at random

    def rate_at(self, now):
        return next((rate for time, rate in reversed(self.changes) if now - EPOCH >= time), self.rate)


NGINX_HOSTS = (
    Host("limit_req", 30 / 60, 1, status=503),
    Host("limit_req", 40 / 60, 11),
    Host("limit_req", 20 / 60, 6),
)


class TokenBucket:
    def __init__(self, host, random):
        self.host, self.tokens, self.time = host, host.burst, EPOCH

    def remaining(self, now):
        self.tokens = min(self.host.burst, self.tokens + (now - self.time) * self.host.rate_at(now))
        self.time = now
        return math.floor(self.tokens)

    def reset(self, now):
        """Seconds until there is more to spend. Call `remaining` first."""
        return (1 - self.tokens % 1) / self.host.rate_at(now)

    def record(self, now, accepted):
        self.tokens -= accepted


class LimitReq(TokenBucket):
    """nginx's `limit_req ... nodelay`, in its own whole milliseconds and thousandths of a request.

    Its `burst=` is one less than the host's: nginx does not count the request that needs no savings.
    """

    def __init__(self, host, random):
        self.host, self.excess, self.last = host, 0, 0

    def excess_at(self, now):
        rate = int(self.host.rate_at(now) * 1000 + 1e-6)
        return max(self.excess - rate * (int(now * 1000) - self.last) // 1000 + 1000, 0)

    def remaining(self, now):
        self.tokens = self.host.burst - self.excess_at(now) / 1000
        return math.floor(self.tokens)

    def record(self, now, accepted):
        if accepted:
            self.excess, self.last = self.excess_at(now), int(now * 1000)


class FixedWindow:
    def __init__(self, host, random):
        self.host, self.window, self.used = host, host.burst / host.rate, 0
        self.end = EPOCH + random.random() * self.window

    def remaining(self, now):
        if now >= self.end:
            self.end += ((now - self.end) // self.window + 1) * self.window
            self.used = 0
        return max(round(self.host.rate_at(now) * self.window) - self.used, 0)

    def reset(self, now):
        return self.end - now

    def record(self, now, accepted):
        self.used += accepted


class SlidingWindow:
    def __init__(self, host, random):
        self.host, self.window, self.log = host, host.burst / host.rate, deque()

    def remaining(self, now):
        while self.log and self.log[0] <= now - self.window:
            self.log.popleft()
        self.limit = round(self.host.rate_at(now) * self.window)
        return max(self.limit - len(self.log), 0)

    def reset(self, now):
        return self.log[max(len(self.log) - self.limit, 0)] + self.window - now if self.log else 0.0

    def record(self, now, accepted):
        if accepted:
            self.log.append(now)


class StrictWindow(SlidingWindow):
    """Refused requests count against the limit too."""

    def record(self, now, accepted):
        self.log.append(now)


LIMITERS = {
    "token bucket": TokenBucket,
    "fixed window": FixedWindow,
    "sliding window": SlidingWindow,
    "strict window": StrictWindow,
}
# nginx never states its limit, so it is left out where hosts differ in what they say.
ALL_LIMITERS = {**LIMITERS, "limit_req": LimitReq}


class Server:
    def __init__(self, host, random):
        self.host, self.random, self.limiter = host, random, ALL_LIMITERS[host.kind](host, random)

    def wait(self, now):
        """Seconds until a request would be accepted."""
        return 0.0 if self.limiter.remaining(now) else max(self.limiter.reset(now), 1e-6)

    def respond(self, now):
        host = self.host
        accepted = not self.wait(now) and self.random.random() >= host.flaky
        self.limiter.record(now, accepted)
        headers = {}
        window = host.burst / host.rate
        if not accepted and host.says != "nothing":
            headers["retry-after"] = str(max(math.ceil(self.wait(now)), 1))
        if host.says == "RateLimit-Policy":
            headers["ratelimit-policy"] = f'"all";q={host.rate_at(now) * window:g};w={window:g}'
        elif host.says == "X-RateLimit":
            headers["x-ratelimit-limit"] = str(host.burst)
            headers["x-ratelimit-remaining"] = str(self.limiter.remaining(now))
            headers["x-ratelimit-reset"] = str(math.ceil(self.limiter.reset(now)))
        return accepted, headers


@dataclass(frozen=True)
class Client:
    curve: Curve = QUICK
    floor: float = 0.0
    connections: int = 1
    latency: tuple = (0.001, 0.05)
    turn: float = 30.0  # seconds before the Pacer is rebuilt from its snapshot; 0 does so for every request


@dataclass
class Outcome:
    seconds: float = 0.0
    ideal: float = 0.0
    pages: int = 0
    refusals: Counter = field(default_factory=Counter)  # by URL
    levels: list = field(default_factory=list)  # (seconds from the start, level) at each refusal
    starts: list = field(default_factory=list)  # of the accepted requests

    @property
    def settled_gap(self):
        return settled_gap(self.starts)

    def top_level(self, after=0.0):
        return max((level for time, level in self.levels if time >= after), default=0)

    @property
    def slowdown(self):
        return self.seconds / self.ideal

    @property
    def refused_per_100(self):
        return 100 * self.refusals.total() / self.pages


def settled_gap(starts):
    """The median gap between the last 50 pages."""
    return median(later - earlier for earlier, later in pairwise(sorted(starts)[-50:]))


def ideal_seconds(host, client, pages, seed):
    """The time taken by a client that can see inside the limiter, and so is never refused."""
    server = Server(replace(host, flaky=0.0), Random(seed))
    spacing = max(client.floor, mean(client.latency) / client.connections)
    now = EPOCH
    for _ in range(pages):
        while wait := server.wait(now):
            now += wait
        server.limiter.record(now, True)
        now += spacing
    return now - EPOCH


def crawl(host, client, pages, seed=0):
    """Fetch `pages` URLs as a worker does: a refused URL goes to the back, and a block ends the turn."""
    server, random = Server(host, Random(seed)), Random(f"client {seed}")
    outcome = Outcome(ideal=ideal_seconds(host, client, pages, seed), pages=pages)
    pacer = Pacer(None, floor=client.floor, curve=client.curve)
    queue, flying, block = deque(range(pages)), [], None
    now = last_start = turn_started = resume = arrives = EPOCH
    if random.random() < 0.5 or host.kind == "limit_req":  # robots.txt, which not every host counts
        server.respond(now)
    pacer.answered(started=now, now=now, answer=Answer.PAGE, latency=client.latency[0], headers={})

    while queue or flying:
        start = math.inf
        if queue and len(flying) < client.connections:
            start = max(now, resume, last_start + pacer.gap(now)) + random.uniform(0, 0.001)
        if not flying or start < flying[0][0]:
            if start - now > 3 or start - turn_started >= client.turn:
                pacer = Pacer(pacer.snapshot(), floor=client.floor, curve=client.curve)
                turn_started = start
                start += random.uniform(0.01, 0.25) if start - now > 3 else 0
            now = last_start = start
            latency = random.uniform(*client.latency)
            arrives = max(now + random.uniform(0, min(latency, 0.004)), arrives)
            heapq.heappush(flying, (now + latency, queue.popleft(), now, *server.respond(arrives)))
            continue

        now, url, started, accepted, headers = heapq.heappop(flying)
        if accepted:
            outcome.starts.append(started)
            pacer.answered(started=started, now=now, answer=Answer.PAGE, latency=now - started, headers=headers)
            continue
        signal = throttle_signal(host.status, headers, status_codes=THROTTLE_STATUSES, now=now)
        block = after_signal(
            block, now=now, cause=signal.cause, retry_after=signal.retry_after, curve=client.curve, random=random.random
        )
        pacer.throttled(
            started=started, now=now, signal=signal, headers=headers, block=block, is_new=block.started == now
        )
        pacer = Pacer(pacer.snapshot(), floor=client.floor, curve=client.curve)
        resume = block.until + random.uniform(0.01, 0.25)
        queue.append(url)
        outcome.refusals[url] += 1
        outcome.levels.append((now - EPOCH, block.level))
    outcome.seconds = now - EPOCH
    return outcome


def crawl_small_web(seed, client):
    """Twelve hosts of 120 pages at once. The web takes as long as its slowest host."""
    hosts = [
        Host("token bucket", rate, 5, says)
        for rate in (4, 6, 8, 10)
        for says in ("Retry-After", "nothing", "RateLimit-Policy")
    ]
    outcomes = [crawl(host, client, 120, seed * 100 + number) for number, host in enumerate(hosts)]
    return Outcome(
        seconds=max(outcome.seconds for outcome in outcomes),
        ideal=(120 - 5) / 4,
        pages=120 * len(hosts),
        refusals=Counter({(n, url): count for n, each in enumerate(outcomes) for url, count in each.refusals.items()}),
    )


def crawl_for(host, curve, seconds, seed=0):
    """Crawl as many pages as the host's first rate allows in `seconds`, and at least 1,000."""
    client = Client(curve, connections=4 if host.rate > 20 else 1, latency=(0.001, 0.03))
    return crawl(host, client, max(1000, round(host.rate * seconds)), seed)


def crawl_short(host, speedup=1, seed=0):
    """200 pages with the default settings. `speedup` multiplies the rate, and divides delay, base and decay."""
    curve = Curve(base=DEFAULT.base / speedup, decay=DEFAULT.decay / speedup)
    return crawl(replace(host, rate=host.rate * speedup), Client(curve, floor=1 / speedup), 200, seed)


def describe(host):
    rate = f"{host.rate:g}/s" if host.rate >= 1 else f"{host.rate * 60:g}/min"
    size = f"burst {host.burst}" if "window" not in host.kind else f"{host.burst / host.rate:g} s"
    if host.kind == "limit_req":
        size = f"burst={host.burst - 1}, status {host.status}"
    changes = "".join(f", then {rate:g}/s" for _, rate in host.changes)
    return f"{host.kind}, {rate}{changes}, {size}"


def print_table(heading, rows):
    for row in (heading, ["---"] * len(heading), *rows):
        print("| " + " | ".join(row) + " |")
    print()


def small_web_row(name, client):
    webs = [crawl_small_web(seed, client) for seed in range(50)]
    refused, slowdowns = [web.refused_per_100 for web in webs], [web.slowdown for web in webs]
    return [
        name,
        f"{mean(refused):.2f} ({max(refused):.2f})",
        f"{mean(slowdowns):.2f} ({max(slowdowns):.2f})",
        str(max(max(web.refusals.values()) for web in webs)),
    ]


def limiter_row(host):
    row = [describe(host)]
    for says in SAYS:
        outcomes = [crawl_for(replace(host, says=says), QUICK, 200 if host.rate > 20 else 600, seed) for seed in (0, 1)]
        row.append(f"{mean(o.slowdown for o in outcomes):.2f} / {mean(o.refused_per_100 for o in outcomes):.1f}")
    return row


def day_row(host):
    day = crawl_for(host, DEFAULT, DAY)
    levels = [str(day.top_level()), str(day.top_level(after=2 * 3600))]
    return [describe(host), f"{day.slowdown:.2f}", str(day.refusals.total()), *levels]


def short_row(host):
    row = [describe(host)]
    for speedup in (1, 10):
        outcomes = [crawl_short(host, speedup, seed) for seed in range(20)]
        gaps = [outcome.settled_gap * host.rate * speedup for outcome in outcomes]
        slowdowns = [outcome.slowdown for outcome in outcomes]
        row.append(f"{mean(outcome.refusals.total() for outcome in outcomes):.1f}")
        row += [f"{median(values):.2f} ({max(values):.2f})" for values in (gaps, slowdowns)]
    return row


def print_short_crawls():
    shapes = ((40, 1), (20, 1), (10, 1), (30, 5), (12, 5), (20, 10), (10, 10), (20, 20), (30, 30), (50, 50))
    hosts = [Host(kind, per_minute / 60, burst) for kind in ALL_LIMITERS for per_minute, burst in shapes]
    figures = ["Refusals", "Settled gap ÷ limit", "Time ÷ ideal"]
    heading = ["Limit", *figures, *(f"{figure}, ten times faster" for figure in figures)]
    print_table(heading, [short_row(host) for host in (*NGINX_HOSTS, *hosts)])


def print_long_crawls():
    clients = {
        "one connection": Client(),
        "four connections": Client(connections=4),
        "a new `Pacer` for each request": Client(turn=0),
    }
    print_table(
        ["Client", "429s per 100 pages", "Time ÷ ideal", "Most 429s for one URL"],
        [small_web_row(name, client) for name, client in clients.items()],
    )
    shapes = ((1 / 60, 1), (1 / 6, 10), (1, 60), (5, 5), (100, 100))
    hosts = [Host(kind, rate, burst) for kind in LIMITERS for rate, burst in shapes]
    hosts += [
        Host(kind, first, 10, changes=((200, then),))
        for kind in ("token bucket", "sliding window")
        for first, then in ((2, 10), (10, 2))
    ]
    print_table(["Limit", "Bare 429", *(f"`{says}`" for says in SAYS[1:])], [limiter_row(host) for host in hosts])
    print_table(
        ["Limit", "Time ÷ ideal", "429s", "Highest level", "Highest after 2 h"],
        [day_row(Host(kind, rate, burst)) for kind in LIMITERS for rate, burst in ((1 / 60, 1), (0.5, 30), (4, 4))],
    )


if __name__ == "__main__":
    print_short_crawls()
    if sys.argv[1:] != ["short"]:
        print_long_crawls()
