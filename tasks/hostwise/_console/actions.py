"""What the pages' buttons and forms do. Each says what came of it, and what the operator may have to do next."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from hostwise._api import stages
from hostwise._api.crawl import Crawl
from hostwise._api.hosts import BLOCK_REASON
from hostwise._api.marks import QUARANTINE_REASON
from hostwise._api.service import DEFAULT_CRAWL, Service
from hostwise._api.wording import counted, host_rule, receipt_line, state_sentence
from hostwise._console.wording import href
from hostwise._core.frontier.entries import to_entries
from hostwise._model.reports import Status, clock_time
from hostwise._settings.model import TURN_STAGES

_MOST_NAMED = 5
_FAILED = ("dead", "quarantined", "gave_up", "http_error")


@dataclass(frozen=True, slots=True)
class Notice:
    """One that warns or leads on stays until it is closed."""

    text: str
    is_warning: bool = False
    link: tuple[str, str] | None = None  # its words, and where it leads


Action = Callable[..., Notice]
ACTIONS: dict[str, Action] = {}


def _action(action: Action) -> Action:
    ACTIONS[action.__name__] = action
    return action


@_action
def enqueue(
    service: Service, *, urls: str, crawl: str = DEFAULT_CRAWL, depth: int | None = None, priority: int = 0
) -> Notice:
    entries = list(to_entries(filter(None, map(str.strip, urls.splitlines())), priority=priority))
    target = service.crawl(crawl, {} if depth is None else {"depth": depth})
    receipt = target.runs.take_in(entries)
    counts = f"{receipt_line(receipt)}."
    rejected = [f"{url}: {reason}." for url, reason in receipt.rejected[:_MOST_NAMED]]
    warnings = [*rejected, *(_obstacles(service, [target]) if receipt.accepted else ())]
    return Notice(" ".join([counts, *warnings]), bool(warnings), (f"Open crawl {crawl}", href("crawl", name=crawl)))


@_action
def pause(service: Service, *, crawl: str) -> Notice:
    (target := service.existing(crawl)).pause()
    return Notice(f"{state_sentence(target.status())}.")


@_action
def unpause(service: Service, *, crawl: str) -> Notice:
    (target := service.existing(crawl)).runs.unpause()
    return _going_on(service, target)


@_action
def clear_halts(service: Service, *, crawl: str, skip: bool = False) -> Notice:
    stages.clear_halts(service.deployment, (target := service.existing(crawl)).id, skip=skip)
    return _going_on(service, target)


@_action
def cancel(service: Service, *, crawl: str) -> Notice:
    (target := service.existing(crawl)).cancel()
    status = target.status()
    ending = f" {counted(status.waiting, 'URL')} will end with the turns in progress." if status.waiting else ""
    return Notice(f"{state_sentence(status)}.{ending}")


@_action
def reopen(service: Service, *, crawl: str) -> Notice:
    if (target := service.existing(crawl)).runs.is_closed():
        target.runs.begin()
    return _going_on(service, target)


@_action
def retry(service: Service, *, crawl: str, ids: Sequence[str] = (), outcome: str = "", host: str = "") -> Notice:
    target = service.existing(crawl)
    if target.runs.is_cancelled():
        return Notice("Nothing was queued, because the crawl is cancelled. Resume it first.", True)
    if not (queued := target.retry(urls=ids, outcome=outcome or None, host=host or None)):
        return Notice(
            "Nothing was queued. What the scope, a budget or a trap kept out must be selected, and so must a POST.",
            True,
        )
    warnings = _obstacles(service, [target])
    return Notice(" ".join([f"Queued {counted(queued, 'URL')}.", *warnings]), bool(warnings))


@_action
def replay(service: Service, *, crawl: str) -> Notice:
    replayed = (target := service.existing(crawl)).replay()
    warnings = _obstacles(service, [target])
    return Notice(" ".join([f"Queued {counted(replayed, 'failed record')}.", *warnings]), bool(warnings))


@_action
def release(service: Service, *, url: str) -> Notice:
    named = _lasting_name(service, url)
    service.marks.release([url])
    return _fetching(service, named, "Released.", service.retry_everywhere(url, _FAILED))


@_action
def retry_dead(service: Service, *, url: str) -> Notice:
    return _fetching(service, _lasting_name(service, url), "", service.retry_everywhere(url, "dead"))


@_action
def forget(service: Service, *, url: str) -> Notice:
    named = _lasting_name(service, url)
    service.marks.forget_dead([url])
    return Notice("The mark is cleared, and nothing was queued.", link=("Go on to fetch it", href("url", url=named)))


@_action
def quarantine(service: Service, *, url: str) -> Notice:
    service.marks.quarantine([url], None, QUARANTINE_REASON)
    return Notice("It is in quarantine, for every crawl.")


@_action
def block(service: Service, *, host: str, duration: str, reason: str = BLOCK_REASON) -> Notice:
    blocked = service.hosts.block(host, duration, reason)
    if blocked.paused_until is None:
        return Notice(f"{blocked.host} is not paused: that time has already passed.", True)
    return Notice(f"{blocked.host} is paused until {clock_time(blocked.paused_until)}: {blocked.pause_reason}")


@_action
def unblock(service: Service, *, host: str) -> Notice:
    freed = service.hosts.unblock(host)
    if freed.paused_until is None:
        return Notice(f"{freed.host} is not blocked any more.")
    until = clock_time(freed.paused_until)
    return Notice(f"{freed.host} is not blocked, but stays suspended until {until}: {freed.pause_reason}", True)


@_action
def set_host(
    service: Service,
    *,
    pattern: str,
    delay: str | None = None,
    connections: int | None = None,
    forget_pace: bool = False,
) -> Notice:
    """The form shows the whole rule, so an empty field clears its value."""
    rule = service.hosts.set(pattern, delay=delay, connections=connections, forget_pace=forget_pace, clear=True)
    return Notice(f"{rule.pattern}: {host_rule(rule)}{'; its learned pace is forgotten' * forget_pace}.")


def _going_on(service: Service, crawl: Crawl) -> Notice:
    status = crawl.status()
    is_stuck = status.state == "running" and not service.state.fleet.roll_call()[0]
    return Notice(f"{state_sentence(status)}.{' No worker is running.' * is_stuck}", is_stuck)


def _fetching(service: Service, named: str, done: str, crawls: list[Crawl]) -> Notice:
    page = href("url", url=named)
    if not crawls:
        return Notice(f"{done} It had failed in no crawl, so nothing was queued.", True, ("Go on to fetch it", page))
    warnings = _obstacles(service, crawls)
    queued = f"Queued in {f'crawl {crawls[0].name}' if len(crawls) == 1 else counted(len(crawls), 'crawl')}."
    return Notice(" ".join([done, queued, *warnings]).strip(), bool(warnings), ("Follow it", page))


def _lasting_name(service: Service, url: str) -> str:
    """Once its mark is gone, an id leads to a URL only through a crawl."""
    return url if service.crawls_with(url) else service.marks.url_of(url)


def _obstacles(service: Service, crawls: Sequence[Crawl]) -> list[str]:
    """Why what was just queued will not be fetched yet."""
    held = [status for crawl in crawls[:_MOST_NAMED] if _is_held(status := crawl.status())]
    lines = [f"{state_sentence(status)}, so nothing is fetched until it goes on." for status in held]
    return lines if service.state.fleet.roll_call()[0] else [*lines, "No worker is running."]


def _is_held(status: Status) -> bool:
    return status.is_paused or status.is_cancelled or any(halt.stage in TURN_STAGES for halt in status.halts)
