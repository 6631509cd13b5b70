"""A real `hostwise serve` on the embedded state, and Firecrawl's own SDK pointed at it."""

import contextlib

import requests

from hostwise._settings.sources import merge
from tests.monitor.serving import flower_in
from tests.support.fleet import HOSTWISE, QUICK, write_settings

TOKEN = "api-secret"
# Sites are numbered from 127.0.1.1 up. The guard lets those through, and keeps the rest of loopback out.
SITES, OFF_LIMITS = "127.0.0.0/17", "127.0.200.1"


class Service:
    def __init__(self, folder, **settings):
        self.folder, self.out, self._running = folder, folder / "out", contextlib.ExitStack()
        write_settings(folder, merge(QUICK, {"allow_private": [SITES], "flower": {"api_token": TOKEN}, **settings}))

    def __enter__(self):
        self.flower = self._running.enter_context(flower_in(self.folder, command=(*HOSTWISE, "serve")))
        return self

    def __exit__(self, *_):
        self._running.close()

    def restart(self):
        self.__exit__()
        assert self.flower.process.returncode == 0
        self.__enter__()

    @property
    def client(self):
        from firecrawl import Firecrawl

        return Firecrawl(api_key=TOKEN, api_url=self.flower.url)

    def call(self, method, path, headers=None, **fields) -> requests.Response:
        """Without the SDK, which would hide the answer's form."""
        headers = {"Authorization": f"Bearer {TOKEN}", **(headers or {})}
        return self.flower.request(method, f"/v2/{path}", anonymous=True, headers=headers, json=fields or None)
