"""What the pages' buttons and forms do. Each names what it acted on, and what the operator may have to do next."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from hostwise._api import stages
from hostwise._api.crawl import Crawl
from hostwise._api.hosts import BLOCK_REASON
from hostwise._api.marks import QUARANTINE_REASON
from hostwise._api.retrying import RetrySelection
from hostwise._api.service import DEFAULT_CRAWL, Service
from hostwise._api.wording import changes_line, counted, pauses_sentence, receipt_line, rules_sentence, state_sentence
from hostwise._console.typed_urls import urls_in
from hostwise._console.wording import href
from hostwise._core.frontier.entries import to_entries
from hostwise._core.state.status import why_not_fetching
from hostwise._errors import HostwiseError, UsageError
from hostwise._model.receipt import Receipt, Rejection
from hostwise._model.records import Entry
from hostwise._settings.per_host import normalize_host
from hostwise._watch import watchlist

_MOST_NAMED = 5
_FAILED = ("dead", "quarantined", "gave_up", "http_error")


@dataclass(frozen=True, slots=True)
class Notice:
    """A message for the operator. One with a warning or a link stays until it is closed."""

    text: str
    is_warning: bool = False
    link: tuple[str, str] | None = None  # its words, and where it leads
    go_to: str | None = None  # the page to show it on, if the present one is gone


Action = Callable[..., Notice]
ACTIONS: dict[str, Action] = {}


def _action(action: Action) -> Action:
    ACTIONS[action.__name__] = action
    return action


@_action
def enqueue(
    service: Service, *, urls: str, crawl: str = DEFAULT_CRAWL, depth: int | None = None, priority: int = 0
) -> Notice:
    name, entries = _crawl_meant(service, crawl), _entries(urls, priority)
    options = {} if depth is None else {"depth": depth}
    if changes := service.changes_to(name, options):
        raise UsageError(
            f"Crawl {name} has depth {changes['depth'][0]} for all its URLs. "
            "Leave Depth empty, name a new crawl, or change its options on its page."
        )
    target = service.crawl(name, options)
    return _received(service, target, receipt := target.runs.take_in(entries), receipt_line(receipt))


@_action
def watch(service: Service, *, urls: str, every: str, crawl: str = DEFAULT_CRAWL) -> Notice:
    entries, interval = _entries(urls, 0), watchlist.interval_of(every)
    target = service.crawl(_crawl_meant(service, crawl), {})
    receipt = watchlist.watch(service.state, service.deployment.settings, target.id, entries, interval)
    watched = counted(receipt.accepted + receipt.duplicates, "URL")
    return _received(service, target, receipt, f"watching {watched} every {every}")


@_action
def unwatch(service: Service, *, crawl: str, ids: Sequence[str]) -> Notice:
    if not (count := service.existing(crawl).unwatch(ids)):
        return Notice(f"Crawl {crawl} was not watching {_called(service, ids, len(ids))}.", is_warning=True)
    return Notice(f"Crawl {crawl} no longer watches {_called(service, ids, count)}.")


@_action
def set_options(
    service: Service,
    *,
    crawl: str,
    depth: int,
    scope: str,
    max_pages: int | None = None,
    max_pages_per_host: int | None = None,
) -> Notice:
    options = {"depth": depth, "scope": scope, "max_pages": max_pages, "max_pages_per_host": max_pages_per_host}
    changes = service.changes_to(crawl, options)
    service.crawl(crawl, {option: options[option] for option in changes}, create=False)
    return Notice(changes_line(crawl, changes) if changes else f"Crawl {crawl} had these options already.")


@_action
def delete(service: Service, *, crawl: str, name_again: str, erase: bool = False) -> Notice:
    if name_again != crawl.strip():
        raise UsageError(f"To delete it, type its name: {crawl}")
    shared = service.existing(crawl).delete(erase=erase)
    done = f"Crawl {crawl} is erased." if erase else f"Crawl {crawl} is deleted. Its WARC files stay."
    left = f" {counted(len(shared), 'WARC file')} with other crawls' records will go with the last of those."
    return Notice(done + left * bool(shared), bool(shared), go_to="crawls")


@_action
def pause(service: Service, *, crawl: str) -> Notice:
    (target := service.existing(crawl)).pause()
    return Notice(f"{state_sentence(target.status())}.")


@_action
def unpause(service: Service, *, crawl: str) -> Notice:
    (target := service.existing(crawl)).runs.unpause()
    return _going_on(service, target)


@_action
def clear_halt(service: Service, *, crawl: str, stage: str, id: str, skip: bool = False) -> Notice:
    """`id` is that of the record which the page showed."""
    target = service.existing(crawl)
    if not (shown := [halt for halt in target.status().halts if (halt.stage, halt.id) == (stage, id)]):
        raise HostwiseError(f"Nothing was done: stage {stage} of crawl {crawl} is no longer halted on that record.")
    stages.clear_halts(service.deployment, target.id, skip=skip, stage=stage)
    return _going_on(service, target, f"Stage {stage} {'skipped' if skip else 'goes on with'} {shown[0].url}. ")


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
def retry(
    service: Service, *, crawl: str, ids: Sequence[str] = (), outcome: str = "", host: str = "", release: bool = False
) -> Notice:
    """`release` is for all the crawl's quarantined results."""
    target = service.existing(crawl)
    if target.runs.is_cancelled():
        return Notice(f"Nothing was queued, because crawl {crawl} is cancelled. Resume it first.", is_warning=True)
    if release:
        service.marks.release_results(target.id)
    queued = target.runs.requeue(
        selection := RetrySelection.of(target, urls=ids, outcome=outcome or None, host=host or None)
    )
    warnings = _obstacles(service, [target]) if queued else []
    if selection.quarantined:
        advice = "quarantine.patterns still holds" if release else "release comes first"
        warnings.append(f"{selection.about_quarantine()}: {advice}.")
    elif not queued:
        warnings.append("What the scope, a budget or a trap kept out must be selected, and so must a POST.")
    done = f"Queued {_called(service, ids, queued)}" if queued else "Nothing was queued"
    link = ("Show the quarantined", href("crawl", name=crawl, outcome="quarantined")) if selection.quarantined else None
    return Notice(" ".join([f"{done} in crawl {crawl}.", *warnings]), bool(warnings), link)


@_action
def replay(service: Service, *, crawl: str) -> Notice:
    listed = service.state.failures.count((target := service.existing(crawl)).id)
    replayed, warnings = target.replay(), _obstacles(service, [target])
    if replayed < listed and not target.runs.is_cancelled():
        warnings.append("What is in quarantine was left out, and so was a POST that may have had an effect.")
    done = f"Queued {counted(replayed, 'failed record')} of crawl {crawl}."
    return Notice(" ".join([done, *warnings]), bool(warnings))


@_action
def release(service: Service, *, url: str) -> Notice:
    named, shown = _lasting_name(service, url), service.marks.url_of(url)
    done = f"Released {shown}." if service.marks.release([url]) else f"{shown} was not in quarantine."
    return _fetching(service, named, done, service.retry_everywhere(url, _FAILED))


@_action
def retry_dead(service: Service, *, url: str) -> Notice:
    done = f"Retrying {service.marks.url_of(url)}."
    return _fetching(service, _lasting_name(service, url), done, service.retry_everywhere(url, "dead"))


@_action
def forget(service: Service, *, url: str) -> Notice:
    link, shown = ("Go on to fetch it", href("url", url=_lasting_name(service, url))), service.marks.url_of(url)
    done = "is no longer marked dead" if service.marks.forget_dead([url]) else "was not marked dead"
    return Notice(f"{shown} {done}. Nothing was queued.", link=link)


@_action
def quarantine(service: Service, *, url: str) -> Notice:
    service.marks.quarantine([url], duration=None, reason=QUARANTINE_REASON)
    return Notice(f"{service.marks.url_of(url)} is in quarantine, for every crawl.")


@_action
def block(service: Service, *, host: str, duration: str, reason: str = BLOCK_REASON) -> Notice:
    before, blocked = service.hosts.one(host), service.hosts.block(host, duration, reason)
    is_moot = blocked.pauses == before.pauses
    return Notice("Nothing has changed. " * is_moot + pauses_sentence(blocked), is_moot)


@_action
def unblock(service: Service, *, host: str) -> Notice:
    freed = service.hosts.unblock(host)
    still = f" {pauses_sentence(freed)}" if freed.pauses else ""
    return Notice(f"{freed.host} is not blocked any more.{still}", bool(still))


@_action
def forget_robots(service: Service, *, host: str) -> Notice:
    service.hosts.forget_robots(host)
    return Notice(f"The robots.txt of {normalize_host(host)} is read again before the next request to it.")


@_action
def set_host(
    service: Service,
    *,
    pattern: str,
    delay: str | None = None,
    connections: int | None = None,
    forget_pace: bool = False,
    clear: bool = False,
) -> Notice:
    """Only a form that shows the pattern's whole rule sends `clear`, so that an emptied field drops its value."""
    rule = service.hosts.set(pattern, delay=delay, connections=connections, forget_pace=forget_pace, clear=clear)
    return Notice(rules_sentence(rule.pattern, service.hosts.rules_for(rule.pattern), forgot_pace=forget_pace))


def _crawl_meant(service: Service, typed: str) -> str:
    return typed if service.state.crawls.find(typed) else typed.strip()


def _entries(urls: str, priority: int) -> list[Entry | Rejection]:
    """With no good URL the form stays open, and no crawl is made."""
    entries = list(to_entries(urls_in(urls), priority=priority))
    if not any(isinstance(entry, Entry) for entry in entries):
        raise UsageError(" ".join(_rejections([entry for entry in entries if isinstance(entry, Rejection)])))
    return entries


def _rejections(rejected: Sequence[Rejection]) -> list[str]:
    return [f"{url}: {reason}." for url, reason in rejected[:_MOST_NAMED]]


def _received(service: Service, crawl: Crawl, receipt: Receipt, summary: str) -> Notice:
    warnings = [*_rejections(receipt.rejected), *(_obstacles(service, [crawl]) if receipt.accepted else ())]
    link = (f"Open crawl {crawl.name}", href("crawl", name=crawl.name))
    return Notice(" ".join([f"Crawl {crawl.name}: {summary}.", *warnings]), bool(warnings), link)


def _called(service: Service, ids: Sequence[str], count: int) -> str:
    return service.marks.url_of(ids[0]) if len(ids) == 1 else counted(count, "URL")


def _going_on(service: Service, crawl: Crawl, done: str = "") -> Notice:
    status = crawl.status()
    is_stuck = status.state == "running" and not service.state.fleet.roll_call()[0]
    return Notice(f"{done}{state_sentence(status)}.{' No worker is running.' * is_stuck}", is_stuck)


def _fetching(service: Service, named: str, done: str, crawls: list[Crawl]) -> Notice:
    page = href("url", url=named)
    if not crawls:
        text = f"{done} No crawl has a failure of it that could be queued."
        return Notice(text, is_warning=True, link=("Go on to fetch it", page))
    warnings = _obstacles(service, crawls)
    queued = f"Queued in {f'crawl {crawls[0].name}' if len(crawls) == 1 else counted(len(crawls), 'crawl')}."
    return Notice(" ".join([done, queued, *warnings]), bool(warnings), ("Follow it", page))


def _lasting_name(service: Service, url: str) -> str:
    """A name for the request that still works once its mark is gone. An id does only if some crawl has the request."""
    return url if service.crawls_with(url) else service.marks.url_of(url)


def _obstacles(service: Service, crawls: Sequence[Crawl]) -> list[str]:
    """Why what was just queued will not be fetched yet."""
    causes = ((crawl.name, why_not_fetching(service.state, crawl.id)) for crawl in crawls[:_MOST_NAMED])
    lines = [f"Crawl {name} is {cause}, so nothing is fetched until it goes on." for name, cause in causes if cause]
    return lines if service.state.fleet.roll_call()[0] else [*lines, "No worker is running."]
