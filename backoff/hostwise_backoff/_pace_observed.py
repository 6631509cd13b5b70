"""The rate at which a host really gets requests, for operators to see."""

_MEMORY = 16
# A gap longer than this, and than a few usual ones, is a pause and no part of the rate.
_PAUSE = 10.0

# The mean of the recent gaps between starts, and how many it stands on.
Spacing = tuple[float, int]


def after_gap(spacing: Spacing, gap: float) -> Spacing:
    mean, samples = spacing
    if _is_pause(mean, gap):
        # With no weight, so it stands only if the next gap is like it.
        return gap, 0
    samples = min(samples + 1, _MEMORY)
    return mean + (gap - mean) / samples, samples


def rate(spacing: Spacing, silence: float) -> float:
    """Requests per second, `silence` seconds after the last one."""
    mean, samples = spacing
    return 1 / mean if mean and samples and not _is_pause(mean, silence) else 0.0


def _is_pause(mean: float, gap: float) -> bool:
    return gap > max(_PAUSE, 3 * mean)
