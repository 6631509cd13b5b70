"""A real crawler for a test, cut off from the web and from the user's own deployment."""

import itertools
import os
import time
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Self

from hostwise._api.arguments import DurationLike, seconds_of
from hostwise._api.crawl import Crawl
from hostwise._api.crawler import Crawler
from hostwise._api.install import installed_crawlers
from hostwise._core.frontier.authorizing import checked_origin
from hostwise._errors import UsageError
from hostwise._http.origin import split_url
from hostwise._settings.sources import INHERITED, UNDER_TEST, merge, to_inherited
from hostwise._tickets.slice import Tickets
from hostwise.testing._callbacks import run_callbacks
from hostwise.testing._site import Routes, Site
from hostwise.testing._stand_ins import announce

# No wait that the site did not ask for, and nothing that a settings file has for the real deployment.
_SETTINGS = {
    "app": None,
    "allow_private": True,
    "storage": {"url": None, "endpoint": None},
    "http": {"adapter": "hostwise.testing._stand_ins:StandInAdapter", "proxy": None},
    "politeness": {"delay": 0, "learn": False, "group_by": "host"},
    "backoff": {"base": 0.05, "max": 1},
    "robots": {"defer_delay": 0.05},
    "policy": {"default": {"delay": 0.05}, "fetch": {"delay": 0.05}},
}


class Harness:
    """An embedded crawler with real workers, which reaches only scripted sites and servers on this machine.

    Until it is closed, every `Crawler` that is made, and every one from `hostwise.install`, connects to it, whatever
    Redis it was given. So does the `hostwise` command. The fixture `hostwise_harness` gives each test a new one.

    Args:
        folder: An empty folder for the state, the WARC files and the workers' log, which is `out/hostwise.log`.
        config: A settings file. Without one, neither hostwise.toml nor the environment is read.
        settings: Settings, as in hostwise.toml. By default hosts have no delay, and blocks and retries start at 50 ms.

    Attributes:
        crawler: The `Crawler`.
        redis_url: Its Redis, for `SharedHosts` and `PoliteMiddleware`.
    """

    def __init__(
        self, folder: str | os.PathLike[str], *, config: str | os.PathLike[str] | None = None, **settings: Any
    ) -> None:
        if taken := settings.keys() & {"redis", "broker", "app", "out"}:
            raise UsageError(f"a harness has its own `{min(taken)}`: leave that setting out")
        self._sites: dict[str, Site] = {}
        with ExitStack() as stack:
            stack.callback(_replace_variables, _replace_variables({UNDER_TEST: "1"}))
            self.crawler = stack.enter_context(
                Crawler.local(Path(folder, "out"), config=config or os.devnull, **merge(_SETTINGS, settings))
            )
            self._deployment = self.crawler._deployment
            self.redis_url = str(self._deployment.settings.redis)
            os.environ[INHERITED] = to_inherited(self._deployment.settings)
            _disconnect_installed_crawlers()
            stack.callback(_disconnect_installed_crawlers)
            self._closing = stack.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def site(self, routes: Routes | None = None, *, origin: str | None = None) -> Site:
        """Start a `Site` that stands in for an origin, such as `https://shop.example.org`, or for one of its own.

        A request to an origin without a site ends `refused`.
        """
        unused = (name for number in itertools.count(1) if (name := f"https://site{number}.test") not in self._sites)
        origin = checked_origin(origin or next(unused))
        if origin in self._sites:
            raise UsageError(f"{origin} has a site already: change its `routes`")
        place = split_url(origin)[0]
        site = self._sites[origin] = self._closing.enter_context(Site(routes, address="127.0.0.1", name=place.host))
        site.origin = origin
        announce(self._deployment.settings.out, place, site.port)
        return site

    def wait(self, timeout: DurationLike = 60) -> None:
        """Return when every crawl is finished or paused, and the callbacks have run, here in this process.

        Raise what a callback or a site's route raised, `StageHalted` if a handler did, or `TimeoutError`.
        """
        ends_at, state = time.monotonic() + seconds_of(timeout, "timeout"), self._deployment.state
        tickets = next(feature for feature in state.slices if isinstance(feature, Tickets))
        while True:
            try:
                for crawl in self._unfinished():
                    crawl.wait(max(0.0, ends_at - time.monotonic()))
            finally:
                self._raise_for_routes()
            # News turns into a callback, or follows a redirect, so the crawls are looked at again after it.
            has_news = tickets.demand()["fetch"]
            if not (run_callbacks(state.database) or has_news or self._unfinished()):
                return
            if time.monotonic() > ends_at:
                raise TimeoutError("callbacks are still coming")
            time.sleep(0.01)

    def close(self) -> None:
        """Stop the sites, the workers and the server. Raise what a site's route raised, unless `wait` has."""
        self._closing.close()
        self._raise_for_routes()

    def _unfinished(self) -> list[Crawl]:
        return [crawl for crawl in self.crawler.crawls() if crawl.status().state in ("running", "halted")]

    def _raise_for_routes(self) -> None:
        for site in self._sites.values():
            if errors := site.errors:
                site.errors = []
                raise errors[0]


def _disconnect_installed_crawlers() -> None:
    for crawler in list(installed_crawlers):
        crawler.close()


def _replace_variables(new: dict[str, str]) -> dict[str, str]:
    """Put these in the place of all of hostwise's environment variables, and return those."""
    old = {name: os.environ.pop(name) for name in list(os.environ) if name.startswith(("HOSTWISE_", "_HOSTWISE_"))}
    os.environ.update(new)
    return old
