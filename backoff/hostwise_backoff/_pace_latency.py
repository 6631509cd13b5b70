"""Easing off when a host's answers get much slower than is usual for it."""

# A measured latency includes the lag of our own event loop, which reaches some 0.3 s on a saturated worker.
_OWN_LAG = 0.35
# The usual latency is the mean of about this many pages, so a host that stays slow becomes the norm.
_MEMORY = 200
_WARM_UP = 4
_LONGEST_INTERVAL = 30.0


class Latency:
    """A host's usual and recent latency. Mutable, because it is updated for every page."""

    __slots__ = ("recent", "samples", "usual")

    def __init__(self, usual: float, recent: float, samples: int) -> None:
        self.usual = usual
        self.recent = recent
        self.samples = samples

    def add_page(self, seconds: float) -> None:
        if seconds > 2 * self.usual + _OWN_LAG and self.samples >= _WARM_UP:
            seconds = self._clipped(seconds)
            # Even on a host that we have only just met, strain must not become the norm at once.
            self.usual += (seconds - self.usual) / _MEMORY
        else:
            if self.samples < _MEMORY:
                self.samples += 1
            self.usual += (seconds - self.usual) / self.samples
        self.recent += (seconds - self.recent) / min(self.samples, 4)

    def add_redirect(self, seconds: float) -> None:
        """A redirect or a 304 has no body, so it is no measure of a usual page. It can still show a recovery."""
        if self.samples:
            self.recent += (self._clipped(seconds) - self.recent) / 4

    def add_error(self, seconds: float) -> None:
        """Error pages return fast, so they must not raise the pace. A slow one does show strain."""
        if self.samples and seconds > self.recent:
            self.recent += (self._clipped(seconds) - self.recent) / 4

    def interval(self) -> float:
        """Grows from 0 with the strain, until the host rests for as long as it works."""
        excess = self.recent - 2 * self.usual - _OWN_LAG
        return min(8 * excess, 2 * self.recent, _LONGEST_INTERVAL) if excess > 0 else 0.0

    def _clipped(self, seconds: float) -> float:
        # One large download or lost packet is no trend: it takes several slow answers in a row.
        return min(seconds, 2 * max(self.recent, self.usual + _OWN_LAG))
