"""What an answer to a request for robots.txt, or a file like it, makes of its origin (RFC 9309 §2.3.1). Pure."""

from hostwise._core.state.sites import Site
from hostwise._model.decision import Decision, Kind
from hostwise._settings.model import RobotsSettings
from hostwise._web.urls import BadUrl, resolve_location

_MOST_REDIRECTS = 5
_SHORTEST_GIVING_UP = 60.0


def is_unreachable(decision: Decision) -> bool:
    # §2.3.1.4. A 429 is a 4xx, but it asks for less traffic, which allowing everything would not give.
    return decision.kind not in (Kind.PAGE, Kind.NOT_MODIFIED, Kind.REDIRECT, Kind.ERROR, Kind.DEAD, Kind.DENIED)


def after_redirect(previous: Site | None, url: str, location: str | None, now: float, rules: RobotsSettings) -> Site:
    redirects = previous.redirects if previous and previous.state == "redirected" else 0
    if location and redirects < _MOST_REDIRECTS:  # §2.3.1.2
        try:
            target = resolve_location(url, location)
        except BadUrl:
            return unavailable(now, rules)
        # Stored hop by hop: with a long delay, each hop is a turn of its own.
        return Site("redirected", now, now, failures=_failures(previous), next_url=target, redirects=redirects + 1)
    return unavailable(now, rules)


def missing_for_now(now: float, rules: RobotsSettings) -> Site:
    """For a file that a wall hides. Everything is allowed for now, and the file is soon asked for again."""
    return Site("known", now, now + min(rules.defer_delay, rules.cache))


def unavailable(now: float, rules: RobotsSettings) -> Site:
    """§2.3.1.3: everything is allowed."""
    return Site("known", now, now + rules.cache)


def after_failure(
    previous: Site | None, reason: str, retry_after: float | None, now: float, rules: RobotsSettings
) -> Site:
    failures = _failures(previous) + 1
    if rules.defer and failures <= rules.defer_retries:
        return Site("suspended", now, now + max(rules.defer_delay, retry_after or 0), reason=reason, failures=failures)
    # It must outlast the host's block, jitter and all, or the URLs behind it would start another round.
    until = now + max(rules.defer_delay, _SHORTEST_GIVING_UP) + 2 * (retry_after or 0)
    return Site("gave_up", now, until, reason=f"{reason} ({failures} attempt{'s' * (failures > 1)})")


def _failures(previous: Site | None) -> int:
    return previous.failures if previous else 0
