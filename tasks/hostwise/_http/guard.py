"""Which addresses a crawl may connect to. Pure: no look-up and no connection."""

from functools import lru_cache
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

from hostwise._http.failures import AddressRefused

# From IANA's special-purpose registries. `ipaddress.is_global` is not used, since it differs between Python releases.
_RANGES_BY_KIND = {
    "unspecified": ("0.0.0.0/8", "::/128"),
    "loopback": ("127.0.0.0/8", "::1/128"),
    "private": ("10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "fc00::/7", "fec0::/10", "64:ff9b:1::/48"),
    "carrier-grade NAT": ("100.64.0.0/10",),
    "link-local": ("169.254.0.0/16", "fe80::/10"),
    "multicast": ("224.0.0.0/4", "ff00::/8"),
    "reserved": (
        *("192.0.0.0/24", "192.0.2.0/24", "192.88.99.0/24", "198.18.0.0/15", "198.51.100.0/24", "203.0.113.0/24"),
        *("240.0.0.0/4", "2001::/23", "2001:db8::/32", "3fff::/20"),
        *("::/3", "4000::/2", "8000::/1"),  # all of IPv6 outside 2000::/3
    ),
}
_SPECIAL = [(ip_network(cidr), kind) for kind, ranges in _RANGES_BY_KIND.items() for cidr in ranges]
_NAT64 = ip_network("64:ff9b::/96")


def special_kind(address: str) -> str | None:
    """Name what makes an address other than public, such as "loopback"."""
    destination = _destination(ip_address(address))
    return next((kind for network, kind in _SPECIAL if destination in network), None)


def is_allowed(address: str, allow_private: bool | tuple[str, ...]) -> bool:
    return allow_private is True or _is_public_or_listed(address, allow_private or ())


def check_address(address: str, allow_private: bool | tuple[str, ...]) -> None:
    if not is_allowed(address, allow_private):
        raise refusal(address)


def check_name(host: str, allow_private: bool | tuple[str, ...]) -> None:
    """Check what can be known without a look-up, which is all there is when a proxy resolves the name."""
    name = host.strip("[]").rstrip(".")
    if name == "localhost" or name.endswith(".localhost"):  # RFC 6761 §6.3
        name = "127.0.0.1"
    try:
        ip_address(name)
    except ValueError:
        return
    check_address(name, allow_private)


def refusal(address: str) -> AddressRefused:
    return AddressRefused(f"{special_kind(address)} address {address} refused; use --allow-private to allow it")


@lru_cache(maxsize=4096)
def _is_public_or_listed(address: str, ranges: tuple[str, ...]) -> bool:
    if special_kind(address) is None:
        return True
    parsed = ip_address(address)
    networks = (ip_network(cidr, strict=False) for cidr in ranges)
    return any(parsed in network or _destination(parsed) in network for network in networks)


def _destination(address: IPv4Address | IPv6Address) -> IPv4Address | IPv6Address:
    """Some IPv6 addresses only wrap an IPv4 one, and the packets end up there."""
    if isinstance(address, IPv4Address):
        return address
    if address in _NAT64:  # RFC 6052 §2.1
        return IPv4Address(address.packed[-4:])
    return address.ipv4_mapped or address.sixtofour or address
