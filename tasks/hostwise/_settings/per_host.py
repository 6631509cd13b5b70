"""The settings that hold for one host, after `hosts."<pattern>"` overrides."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

from hostwise._errors import UsageError
from hostwise._http.options import HttpOptions
from hostwise._model.credentials import has_credentials
from hostwise._settings.model import Backoff, Http, Politeness, Settings, given
from hostwise._settings.values import import_object
from hostwise._web.robots import agent_token
from hostwise._web.urls import BadUrl, host_of, normalize
from hostwise_backoff._inner import Curve, HostPatterns, is_glob


@dataclass(frozen=True, slots=True)
class HostSettings:
    http: Http
    politeness: Politeness
    backoff: Backoff
    queue: str | None
    curve: Curve
    options: HttpOptions
    token: str
    classify: Callable[..., object] | None
    login: Callable[..., object] | None
    has_common_credentials: bool  # they are set for all hosts, and no pattern gives this one its own

    @property
    def has_secrets(self) -> bool:
        return self.login is not None or self.options.without_secrets is not self.options


def normalize_host(text: str) -> str:
    """The host that an operator means by a name, a name with a port, or a URL."""
    try:
        return host_of(normalize(text if "://" in text else f"http://{text.lstrip()}"))
    except BadUrl as error:
        raise UsageError(f"not a host: {error}") from None


def normalize_pattern(given: str) -> str:
    pattern = given.strip().lower().removesuffix(".")
    if "/" in pattern or re.search(r":\d+$", pattern):
        raise UsageError(f'bad setting hosts."{given}": expected a host name or a glob, with no scheme or port')
    if not is_glob(pattern):
        return normalize_host(pattern)
    if pattern.startswith("*.") and "*" not in pattern[2:] and not pattern.isascii():
        return "*." + normalize_host(pattern[2:])
    if stray := re.search(r"[^a-z0-9_.*?:!\[\]-]", pattern):
        raise UsageError(f"the pattern {given!r:.80} matches no host, because no host name holds {stray[0]!r}")
    return pattern


class PerHost:
    """Every matching pattern applies. Longer patterns win over shorter ones, and an exact name over all."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._patterns = HostPatterns(settings.hosts)
        self._combine = lru_cache(maxsize=4096)(self._combine_uncached)

    def __call__(self, host: str) -> HostSettings:
        return self._combine(self._patterns.matching(host))

    def check(self) -> list[str]:
        """Fail on a file, an adapter or a hook that is missing. Return warnings about backoff that would do nothing."""
        warnings = _inert_backoff(self._combine(()).backoff)
        for pattern in self._settings.hosts:
            found = _inert_backoff(self._combine((pattern,)).backoff)
            warnings += [f'hosts."{pattern}".{warning}' for warning in found if warning not in warnings]
        return warnings

    def _combine_uncached(self, patterns: tuple[str, ...]) -> HostSettings:
        settings = self._settings
        http, politeness, backoff, queue = settings.http, settings.politeness, settings.backoff, None
        is_common = _has_credentials(http)
        for override in (settings.hosts[pattern] for pattern in patterns):
            is_common &= not (_has_credentials(override.http) or override.http.login or override.http.before_request)
            headers = {name.lower(): (name, value) for name, value in (http.headers | override.http.headers).items()}
            http = http.model_copy(update=given(override.http) | {"headers": dict(headers.values())})
            politeness = politeness.model_copy(update=given(override.politeness))
            backoff = backoff.model_copy(update=given(override.backoff))
            queue = override.queue or queue
        return HostSettings(
            http,
            politeness,
            backoff,
            queue,
            backoff.curve(),
            _http_options(http, settings),
            token=agent_token(settings.robots.token or http.user_agent),
            classify=_hook(http.classify, "http.classify"),
            login=_hook(http.login, "http.login"),
            has_common_credentials=is_common,
        )


def _has_credentials(http: Http) -> bool:
    return bool(http.auth) or has_credentials(http.headers)


def _hook(path: str | None, setting: str) -> Callable[..., Any] | None:
    return import_object(path, setting) if path else None


def _http_options(http: Http, settings: Settings) -> HttpOptions:
    if http.ca_bundle:
        _check_ca_bundle(http.ca_bundle)
    user, _, password = (http.auth or "").partition(":")
    return HttpOptions(
        user_agent=http.user_agent,
        timeout=http.timeout,
        deadline=http.deadline,
        headers=tuple(http.headers.items()),
        auth=(user, password) if http.auth else None,
        proxy=http.proxy,
        ca_bundle=http.ca_bundle,
        adapter=import_object(http.adapter, "http.adapter") if ":" in http.adapter else http.adapter,
        allow_private=settings.allow_private,
        verify=http.verify,
        # Beside the WARC files, because the usual temporary folder may be in memory.
        spool_folder=None if settings.storage.url else str(Path(settings.out, ".spool").absolute()),
        before_request=_hook(http.before_request, "http.before_request"),
    )


def _check_ca_bundle(path: str) -> None:
    if not Path(path).exists():
        raise UsageError(f"bad setting http.ca_bundle: {path} does not exist")
    try:
        if Path(path).is_file() and b"CERTIFICATE-----" not in Path(path).read_bytes():
            raise UsageError(f"bad setting http.ca_bundle: {path} holds no certificate in PEM format")
    except OSError as error:
        raise UsageError(f"bad setting http.ca_bundle: cannot read {path}: {error.strerror}") from None


def _inert_backoff(backoff: Backoff) -> list[str]:
    checks = [
        (not backoff.status_codes, "status_codes is empty: no status blocks a host"),
        (backoff.base == 0 and not backoff.wait, "base is 0: a signal without Retry-After blocks nothing"),
        (backoff.max == 0, "max is 0: a signal without Retry-After blocks nothing"),
        (0 < backoff.max <= backoff.base and not backoff.wait, "max is not above backoff.base: blocks never grow"),
        (backoff.factor == 1 and not backoff.wait, "factor is 1: blocks never grow"),
        (backoff.decay == 0, "decay is 0: the level is forgiven at once, so blocks never grow"),
        (backoff.max_retry_after == 0, "max_retry_after is 0: Retry-After blocks nothing"),
    ]
    return [f"backoff.{warning}" for applies, warning in checks if applies]
