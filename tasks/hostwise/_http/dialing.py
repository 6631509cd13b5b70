"""Which of a name's addresses is connected to. They are numeric by then, so no second look-up can swap them."""

import errno
import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import zip_longest
from typing import TypeVar

from hostwise._http import guard
from hostwise._http.attempt import Attempt
from hostwise._http.failures import FetchError, ProxyTrouble
from hostwise._http.limits import MAX_ADDRESSES_TRIED
from hostwise._trouble import LocalTrouble, shortage

T = TypeVar("T")
Dial = Callable[[str, float], T]  # takes an address, and the seconds that it may wait

_SECONDS_BEFORE_NEXT_ADDRESS = 5.0


def dial_host(host: str, dial: Dial[T], attempt: Attempt) -> tuple[T, str]:
    """Return a connection to an address that the guard allows, and that address."""
    addresses = attempt.resolve(host)
    allowed = [address for address in addresses if guard.is_allowed(address, attempt.options.allow_private)]
    if not allowed:
        raise guard.refusal(addresses[0])
    return _dial_any(host, allowed, dial, attempt)


def dial_proxy(host: str, dial: Dial[T], attempt: Attempt) -> T:
    with reaching_proxy(attempt):
        return _dial_any(host, list(attempt.resolve(host)), dial, attempt)[0]


@contextmanager
def reaching_proxy(attempt: Attempt) -> Iterator[None]:
    """No failure on the way to the proxy may be taken for the host's."""
    try:
        yield
    except (FetchError, OSError) as error:
        raise unreachable_proxy(attempt.failure(error) if isinstance(error, OSError) else error) from error


def unreachable_proxy(failure: Exception) -> ProxyTrouble:
    # What follows a semicolon is advice about hosts.
    return ProxyTrouble(f"cannot reach the proxy: {str(failure).partition(';')[0]}")


def _dial_any(host: str, addresses: list[str], dial: Dial[T], attempt: Attempt) -> tuple[T, str]:
    if len(addresses) > 1:
        addresses = _in_order_to_try(addresses, attempt.resolver.working_address(host))
    trouble = None
    for address in addresses:
        seconds = attempt.next_wait()
        try:
            connection = dial(
                address, seconds if address is addresses[-1] else min(seconds, _SECONDS_BEFORE_NEXT_ADDRESS)
            )
        except OSError as error:
            trouble = trouble or shortage(error) or _lack_of_ports(error, address)
            if address is addresses[-1]:
                raise trouble or attempt.failure(error) from error
        else:
            break
    if address is not addresses[0]:
        attempt.resolver.note_working_address(host, address)
    return connection, address


def _in_order_to_try(addresses: list[str], working: str | None) -> list[str]:
    """Families take turns (RFC 8305 §4): a broken IPv6 route must not use up every try."""
    addresses = sorted(addresses, key=lambda address: address != working)
    preferred = [address for address in addresses if (":" in address) == (":" in addresses[0])]
    rest = [address for address in addresses if address not in preferred]
    return [address for pair in zip_longest(preferred, rest) for address in pair if address][:MAX_ADDRESSES_TRIED]


def _lack_of_ports(error: OSError, address: str) -> LocalTrouble | None:
    if error.errno not in (errno.EADDRNOTAVAIL, errno.EADDRINUSE):
        return None
    # A machine without IPv6 gives the same error, for good. Connecting a UDP socket tells, and sends nothing.
    try:
        with socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET, socket.SOCK_DGRAM) as probe:
            probe.connect((address, 9))
    except OSError as refusal:
        return shortage(refusal)
    return LocalTrouble("this machine is short of resources: no local port is free")
