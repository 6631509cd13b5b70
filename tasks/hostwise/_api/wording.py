"""Reports in plain words, the same in `why`, on a terminal and in Flower."""

from collections.abc import Mapping, Sequence

from hostwise._model.receipt import Receipt
from hostwise._model.reports import Host, Limit, Status, clock_time
from hostwise._settings.crawl_options import CrawlOptions
from hostwise._settings.units import describe_duration
from hostwise_backoff._inner import HostRule

LIMITS: dict[Limit, str] = {
    "block": "a block",
    "suspension": "a suspension",
    "robots": "its robots.txt",
    "dns": "a name that does not resolve",
    "crawl": "a paused or halted crawl",
    "workers": "too few workers",
    "group": "the other hosts of its group",
    "not_before": "URLs that are not due yet",
    "latency": "its latency",
    "delay": "the delay",
    "crawl_delay": "its Crawl-delay",
    "learned_pace": "a learned pace",
}


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def rate(per_second: float) -> str:
    """In the smallest unit of time that gives at least one."""
    units = ((1, "a second"), (60, "a minute"), (3600, "an hour"))
    seconds, unit = next((unit for unit in units if round(per_second * unit[0], 1) >= 1), units[-1])
    count = per_second * seconds
    return f"{count:,.0f} {unit}" if count >= 10 else f"{count:.2g} {unit}"


def latency(seconds: float) -> str:
    return f"{max(1, round(seconds * 1000))}ms" if seconds < 0.9995 else describe_duration(seconds)


def observed(host: Host) -> str:
    """Empty if the host has not been asked lately."""
    parts = [*([rate(host.rate)] if host.rate else ()), *([f"latency {latency(host.latency)}"] if host.latency else ())]
    return ", ".join(parts)


def host_rule(rule: HostRule) -> str:
    delay = [] if rule.delay is None else [f"a delay of {describe_duration(rule.delay)}"]
    connections = [counted(rule.connections, "connection")] if rule.connections else []
    return " and ".join([*delay, *connections]) or "nothing is set"


def rules_sentence(pattern: str, rules: Sequence[HostRule], *, forgot_pace: bool = False) -> str:
    """`rules` are all that apply, with the winner first."""
    parts = [host_rule(rule) + ("" if rule.pattern == pattern else f" from {rule.pattern}") for rule in rules]
    return f"{pattern}: {'; else '.join(parts) or 'nothing is set'}{'; its learned pace is forgotten' * forgot_pace}."


def pauses_sentence(host: Host) -> str:
    verbs = {"block": "blocked", "suspension": "suspended"}
    parts = [f"{verbs[pause.kind]} until {clock_time(pause.until)} ({pause.reason})" for pause in host.pauses]
    return f"{host.host} is {', and '.join(parts) or 'not paused'}."


def option_value(name: str, value: object) -> str:
    match value:
        case bool():
            return "yes" if value else "no"
        case list() | tuple():
            return " ".join(map(str, value)) or "none"
        case float() if name == "keep":
            return describe_duration(value)
    return "not set" if value is None else str(value)


def options_shown(options: CrawlOptions) -> dict[str, str]:
    """Depth and scope, and all that differ from their defaults."""
    chosen = {"depth": options.depth, "scope": options.scope} | options.model_dump(exclude_defaults=True)
    return {name: option_value(name, value) for name, value in chosen.items()}


def options_line(options: CrawlOptions) -> str:
    return ", ".join(f"{name} {value}" for name, value in options_shown(options).items())


def changes_line(crawl: str, changes: Mapping[str, tuple[object, object]]) -> str:
    parts = (f"{n} {option_value(n, new)} (was {option_value(n, old)})" for n, (old, new) in changes.items())
    return f"All of crawl {crawl} now has {', '.join(parts)}."


def states(status: Status) -> list[str]:
    """Every state that applies. `Status.state` gives only one, and calls a cancelled or watching crawl finished."""
    holding = {"cancelled": status.is_cancelled, "halted": bool(status.halts), "paused": status.is_paused}
    named = [state for state, holds in holding.items() if holds]
    if status.state == "finished" and not (status.is_cancelled or status.watched):
        return ["finished", *named]
    return named or ["watching" if status.watched else "running"]


def state_sentence(status: Status) -> str:
    return f"Crawl {status.name} is {' and '.join(states(status))}"


def trouble_line(trouble: str) -> str:
    return f"The workers have trouble of their own: {trouble}."


def receipt_line(receipt: Receipt) -> str:
    duplicates = counted(receipt.duplicates, "duplicate")
    return f"{receipt.accepted:,} accepted, {duplicates}, {len(receipt.rejected):,} rejected"


def outlook(status: Status) -> str:
    """Empty if the crawl has no rate."""
    if not status.rate or status.time_left is None:
        return ""
    return f"{rate(status.rate)}, about {describe_duration(max(1, round(status.time_left)))} left"


def size(value: float) -> str:
    power = next((power for power in (4, 3, 2, 1) if value >= 1024**power), 0)
    number = f"{value / 1024**power:,.{1 if power else 0}f}".removesuffix(".0")
    return f"{number} {('B', 'KiB', 'MiB', 'GiB', 'TiB')[power]}"


def tally_line(status: Status) -> str:
    fetched, stored = size(status.bytes_fetched), size(status.bytes_stored)
    return f"{counted(status.requests, 'request')}, {fetched} fetched, {stored} stored"
