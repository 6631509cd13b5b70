"""Pages that change at random, watched under three rules at the same number of fetches.

`python -m tests.watch.simulation` prints the mean delay from a change to its discovery under each.
"""

import math
from bisect import bisect_right
from dataclasses import dataclass
from itertools import accumulate
from random import Random

from hostwise._watch.change_rate import after_visit, first_estimate, next_interval

MINUTE, HOUR, DAY = 60.0, 3600.0, 86400.0


class Adaptive:
    def __init__(self, shortest, longest):
        self.range, self.rate = (shortest, longest), first_estimate(shortest)
        self.interval = next_interval(self.rate, *self.range)

    def visited(self, changed):
        self.rate = after_visit(self.rate, elapsed=self.interval, changed=changed)
        self.interval = next_interval(self.rate, *self.range)


class Nutch:
    def __init__(self, shortest, longest):
        self.shortest, self.longest, self.interval = shortest, longest, shortest

    def visited(self, changed):
        self.interval = min(max(self.interval * (0.8 if changed else 1.4), self.shortest), self.longest)


class Fixed:
    def __init__(self, shortest, longest):
        self.interval = shortest

    def visited(self, changed):
        pass


@dataclass(frozen=True)
class Web:
    """The times between the pages' changes are spread evenly over the orders of magnitude from `fastest` on."""

    fastest: float
    orders: float
    seconds: float
    pages: int = 200
    reshuffles: int = 0  # how often each page gets a new rate

    def changes(self, seed):
        """For each page, the times of its changes."""
        random, span = Random(seed), self.seconds / (self.reshuffles + 1)
        means = [self.fastest * 10 ** (self.orders * (page + 0.5) / self.pages) for page in range(self.pages)]
        pages = [[] for _ in means]
        for era in range(self.reshuffles + 1):
            random.shuffle(means)
            for times, mean in zip(pages, means, strict=True):
                time = era * span
                while (time := time + random.expovariate(1 / mean)) < (era + 1) * span:
                    times.append(time)
        return pages


@dataclass(frozen=True)
class Outcome:
    fetches: int
    mean_delay: float
    longest_delay: float


def watch(pages, seconds, rule, shortest, longest):
    """Visits go on until every change is found, but only those within `seconds` count as fetches."""
    fetches, delay, longest_delay = 0, 0.0, 0.0
    for times in pages:
        sums, page, now, found = [0.0, *accumulate(times)], rule(shortest, longest), 0.0, 0
        while now < seconds:
            now += page.interval
            fetches += now <= seconds
            known, found = found, bisect_right(times, now, found)
            if found > known:
                delay += (found - known) * now - (sums[found] - sums[known])
                longest_delay = max(longest_delay, now - times[known])
            page.visited(found > known)
    return Outcome(fetches, delay / sum(map(len, pages)), longest_delay)


def fitted(fetches, pages, seconds, rule, shortest, longest):
    """The rule with its shortest interval moved until it makes up to 2% fewer than `fetches`."""
    for _ in range(40):
        outcome = watch(pages, seconds, rule, shortest, longest)
        if 0.98 * fetches <= outcome.fetches <= fetches:
            return outcome
        shortest *= outcome.fetches / (0.99 * fetches)
    raise AssertionError(f"{rule.__name__} cannot be brought to {fetches} fetches")


def compare(web, shortest, longest, seed=0):
    """The outcomes of the adaptive rule, a fixed interval and Nutch's rule.

    Nutch's rule sets the number of fetches, because no range can make it spend more than the pages' changes call for.
    """
    pages = web.changes(seed)
    nutch = watch(pages, web.seconds, Nutch, shortest, longest)
    interval = web.seconds / math.ceil(nutch.fetches / web.pages)
    fixed = watch(pages, web.seconds, Fixed, interval, interval)
    return fitted(min(nutch.fetches, fixed.fetches), pages, web.seconds, Adaptive, shortest, longest), fixed, nutch


CASES = {
    "5 min to 35 days, `5m..7d`, 30 days": (Web(5 * MINUTE, 4, 30 * DAY), 5 * MINUTE, 7 * DAY),
    "1 h to 42 days, `1h..7d`, 90 days": (Web(HOUR, 3, 90 * DAY), HOUR, 7 * DAY),
    "1 h to 11 years, `1h..30d`, 180 days": (Web(HOUR, 5, 180 * DAY), HOUR, 30 * DAY),
    "10 min to 69 days, `1h..7d`, 90 days": (Web(10 * MINUTE, 4, 90 * DAY), HOUR, 7 * DAY),
    "1 h to 1 year, `1h..7d`, new rates every 60 days": (Web(HOUR, 4, 180 * DAY, reshuffles=2), HOUR, 7 * DAY),
}


def main():
    print("| Time between changes, range, run | Fetches | Mean delay | Against fixed | Against Nutch's rule |")
    print("| --- | --- | --- | --- | --- |")
    for name, case in CASES.items():
        ours, *others = compare(*case)
        gains = " | ".join(f"{ours.mean_delay / other.mean_delay - 1:+.0%}" for other in others)
        print(f"| {name} | {ours.fetches:,} | {ours.mean_delay / MINUTE:.1f} min | {gains} |")


if __name__ == "__main__":
    main()
