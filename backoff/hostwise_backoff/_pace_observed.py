"""The rate at which a host really gets requests, for operators to see."""

_MEMORY = 16
# A gap longer than this, and than a few usual ones, is a pause and no part of the rate.
_PAUSE = 10.0
# A few quick requests, such as robots.txt and the first page, say nothing about a whole second.
_SHORTEST_SPAN = 1.0

# The mean of the recent gaps between starts, and how many it stands on.
Spacing = tuple[float, int]


def after_gap(spacing: Spacing, gap: float) -> Spacing:
    mean, samples = spacing
    if _is_pause(mean, gap):
        # With no samples, the next gap replaces it. It only keeps a slow host's next gap from counting as a pause too.
        return gap, 0
    samples = min(samples + 1, _MEMORY)
    return mean + (gap - mean) / samples, samples


def rate(spacing: Spacing, silence: float) -> float:
    """Requests per second, `silence` seconds after the last one. 0 until there have been enough to tell."""
    mean, samples = spacing
    is_known = samples >= _MEMORY or samples * mean >= _SHORTEST_SPAN
    return 1 / mean if mean and is_known and not _is_pause(mean, silence) else 0.0


def _is_pause(mean: float, gap: float) -> bool:
    return gap > max(_PAUSE, 3 * mean)
