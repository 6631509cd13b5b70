"""Judges a fault run by the web server's log. Each rule returns its violations, in words."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from itertools import pairwise

BLOCK_GRACE = 0.1
MOVING_WITHIN = 30.0
TWICE_PER_HOST_AND_FAULT = 8
_CLOCK_ROUNDING = 0.002  # Redis counts whole milliseconds
_THAW_TAKES = 3.0
_THROTTLES = (429, 503)
_LOSES_WORK = ("kill", "freeze", "restart", "out of memory")


@dataclass(frozen=True)
class Fault:
    kind: str
    start: float
    end: float
    worker: str | None = None
    messages: int | None = None


def by_host(log):
    hosts = defaultdict(list)
    for request in sorted(log):
        hosts[request.host].append(request)
    return hosts


def wrong_outcomes(expected, outcomes, requested):
    """`outcomes` are (URL, outcome) pairs, and `requested` the URLs that the server answered."""
    found = defaultdict(list)
    for url, outcome in outcomes:
        found[url].append(outcome)
    wrong = [url for url in sorted({*expected, *found}) if found[url] != [expected.get(url)]]
    return [
        *(f"{url} ended as {found[url]}, not {expected.get(url)}" for url in wrong),
        *(f"{url} has an outcome, but was never asked for" for url in found if found[url] and url not in requested),
    ]


def wrong_callbacks(expected, calls):
    """`expected` maps a submitted URL to its task and final URL. `calls` are (submitted URL, task, final URL, id)."""
    found, owners = defaultdict(set), defaultdict(set)
    for url, task, final_url, task_id in calls:
        found[url].add((task, final_url, task_id))
        owners[task_id].add(url)
    return [
        *(
            f"{url} was called back as {sorted(found[url])}, not once as {expected.get(url)}"
            for url in sorted({*expected, *found})
            if [call[:2] for call in found[url]] != [expected.get(url)]
        ),
        *(f"{len(urls)} callbacks share the id {task_id}" for task_id, urls in owners.items() if len(urls) > 1),
    ]


def impolite_requests(log, delays, blocks, faults):
    """`blocks` maps a host to (start, end) pairs. Each freeze excuses one request of its worker, at the thaw."""
    hosts = by_host(log)
    for freeze in (fault for fault in faults if fault.kind == "freeze"):
        first = min((r for r in log if r.worker == freeze.worker and r.at >= freeze.end), default=None)
        if first and first.at < freeze.end + _THAW_TAKES:
            hosts[first.host].remove(first)
    return [
        violation
        for host, requests in hosts.items()
        for violation in (*_inside_blocks(requests, blocks.get(host, ())), *_too_soon(requests, delays[host]))
    ]


def _inside_blocks(requests, blocks):
    return [
        f"{request.host}{request.path} started {request.at - start:.3f} s into a block of {end - start:.3f} s"
        for start, end in blocks
        for request in requests
        if start + BLOCK_GRACE < request.at < end - _CLOCK_ROUNDING
    ]


def _too_soon(requests, delay):
    return [
        f"{later.host}{later.path} started {later.at - earlier.at:.4f} s after {earlier.path}; the delay is {delay} s"
        for earlier, later in pairwise(requests)
        if later.at - earlier.at < delay - _CLOCK_ROUNDING
    ]


def standstills(log, fault):
    """For each host that was last with the fault's worker, the seconds until it is served again."""
    seconds = {}
    for host, requests in by_host(log).items():
        before = [request for request in requests if request.at <= fault.start]
        after = requests[len(before) :]
        if before and after and before[-1].worker == fault.worker:
            seconds[host] = after[0].at - fault.start
    return seconds


def stuck_hosts(log, faults):
    return [
        f"{host} stood still for {seconds:.1f} s after the {fault.kind} of {fault.worker}"
        for fault in faults
        if fault.worker
        for host, seconds in standstills(log, fault).items()
        if seconds > MOVING_WITHIN
    ]


def fetched_twice(log, faults):
    """Counts repeats by (kind of fault, host). A repeat is put down to the next fault after the wasted request."""
    harmful = sorted((fault for fault in faults if fault.kind in _LOSES_WORK), key=lambda fault: fault.start)
    repeats, previous = Counter(), {}
    for request in sorted(log):
        if request.status in _THROTTLES or request.path == "/robots.txt":
            continue
        if wasted := previous.get((request.host, request.path)):
            causes = (f for f in harmful if wasted.at <= f.end + _THAW_TAKES and f.worker in (None, wasted.worker))
            cause = next((fault.kind for fault in causes if fault.start <= request.at), None)
            repeats[cause, request.host] += 1
        previous[request.host, request.path] = request
    return repeats


def too_many_repeats(log, faults):
    return [
        f"{count} pages of {host} were fetched twice after {kind or 'no fault that could explain it'}"
        for (kind, host), count in fetched_twice(log, faults).items()
        if count > (TWICE_PER_HOST_AND_FAULT if kind else 0)
    ]


def missed_faults(log, blocks, faults):
    """A fault that hit nothing proves nothing."""
    return [
        *(f"the {f.kind} hit a worker with no host" for f in faults if f.worker and not standstills(log, f)),
        *(f"the {f.kind} hit no message" for f in faults if f.messages == 0),
        *([] if blocks else ["no block is on record"]),
    ]
