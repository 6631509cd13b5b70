"""The pace that a host asks for in its rate headers."""

from dataclasses import dataclass, replace

from ._rate_headers import Quota, RateLimits

# Requests do not arrive as evenly as they leave, so a pace exactly at the limit is sometimes over it.
_MARGIN = 1.03
# A longer window is a budget more than a rate: a small crawl should not creep through it, if the host keeps count.
_LONGEST_RATE_WINDOW = 60.0
# Some hosts state their policy only when they refuse, so it has to outlive the response.
_POLICY_LIFETIME = 3600.0


@dataclass(frozen=True)
class Stated:
    """What the headers last asked for: a steady interval from a policy, and a passing one from a quota."""

    policy_interval: float = 0.0
    policy_until: float = 0.0
    policy_header: str = ""
    quota_interval: float = 0.0
    quota_until: float = 0.0
    quota_header: str = ""
    remaining: float | None = None

    def interval(self, now: float) -> tuple[float, str]:
        """The interval in force, and the header that it comes from."""
        policy = self.policy_in_force(now)
        quota = self.quota_interval if now < self.quota_until else 0.0
        return (quota, self.quota_header) if quota > policy else (policy, self.policy_header)

    def policy_in_force(self, now: float) -> float:
        return self.policy_interval if now < self.policy_until else 0.0

    def has_lapsed(self, now: float) -> bool:
        return now >= max(self.policy_until, self.quota_until)

    def spent_until(self) -> float:
        """When a quota that is used up comes back; 0 if none is used up."""
        return self.quota_until if self.remaining is not None and self.remaining < 1 else 0.0


def after_headers(stated: Stated, limits: RateLimits, *, now: float, longest_wait: float, may_hasten: bool) -> Stated:
    """Take in one response's limits. An error page may come from another server, so it only ever slows the pace."""
    policies = [p for p in limits.policies if p.window <= _LONGEST_RATE_WINDOW or not limits.quotas]
    if policies:
        policy = max(policies, key=lambda policy: policy.window / policy.limit)
        interval = _MARGIN * policy.window / policy.limit
        if may_hasten or interval >= stated.policy_interval or now >= stated.policy_until:
            stated = replace(
                stated, policy_interval=interval, policy_until=now + _POLICY_LIFETIME, policy_header=policy.header
            )
    if limits.quotas:
        quota = max(limits.quotas, key=lambda quota: (quota.remaining < 1, _spread(quota), quota.reset))
        interval = _quota_interval(stated, quota)
        if not may_hasten and now < stated.quota_until:
            interval = max(interval, stated.quota_interval)
        # A spent quota with a reset of 0 comes from a server that rounds down.
        stated = replace(
            stated,
            quota_interval=interval,
            quota_until=now + min(quota.reset or 1.0, longest_wait),
            quota_header=quota.header,
            remaining=quota.remaining,
        )
    return stated


def _spread(quota: Quota) -> float:
    """The interval that makes the quota last until its reset. Its first half is spent freely."""
    if quota.limit is not None and quota.remaining > quota.limit / 2:
        return 0.0
    return quota.reset / (quota.remaining + 1)


def _quota_interval(stated: Stated, quota: Quota) -> float:
    spread = _spread(quota)
    if quota.reset > 1 or stated.remaining is None:
        return spread
    # A reset is rounded up, so "1" may be a hundredth of a second. Go by whether the quota is still shrinking.
    if quota.remaining < stated.remaining:
        return min(spread, max(2 * stated.quota_interval, spread / 16))
    return min(spread, 0.8 * stated.quota_interval)
