"""Takes a worker's requests to the scripted sites that stand in for their origins, and to no other machine."""

from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import quote

from requests import PreparedRequest, Response

from hostwise._http.failures import AddressRefused
from hostwise._http.fast import FastAdapter
from hostwise._http.guard import special_kind
from hostwise._http.origin import Origin, split_url
from hostwise._settings.sources import worker_settings
from hostwise._web.urls import is_ip


def announce(out: str, origin: Origin, port: int) -> None:
    """The workers run already, so they learn of a site from a file."""
    (file := _file_of(out, origin)).parent.mkdir(exist_ok=True)
    file.with_name("draft").write_text(str(port))
    file.with_name("draft").replace(file)


class StandInAdapter(FastAdapter):
    def send(self, request: PreparedRequest, *args: Any, **kwargs: Any) -> Response:
        origin, target = split_url(request.url or "")
        if (file := _file_of(_out(), origin)).exists():
            request = request.copy()
            request.url = f"http://127.0.0.1:{file.read_text()}{target}"
            request.headers.setdefault("Host", origin.authority)
        elif not _is_this_machine(origin.host):
            raise AddressRefused(f"no scripted site stands in for {origin.url('')}")
        kwargs["proxies"] = None
        return super().send(request, *args, **kwargs)


@cache
def _out() -> str:
    return worker_settings().out


def _file_of(out: str, origin: Origin) -> Path:
    return Path(out).with_name("sites") / quote(origin.url(""), safe="")


def _is_this_machine(host: str) -> bool:
    return host == "localhost" or (is_ip(host) and special_kind(host.strip("[]")) == "loopback")
