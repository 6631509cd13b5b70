import pytest

from hostwise._http.failures import AddressRefused
from hostwise._http.guard import check_name, is_allowed, special_kind

KINDS = {
    None: "8.8.8.8 172.32.0.1 100.128.0.1 2606:4700::1 ::ffff:8.8.8.8 64:ff9b::808:808 2002:808:808::1",
    "loopback": "127.0.0.1 127.255.0.9 ::1 ::ffff:127.0.0.1 64:ff9b::7f00:1 2002:7f00:1::",
    "private": "10.0.0.1 172.31.255.255 192.168.1.1 fd00::1 ::ffff:a00:1 64:ff9b:1::1",
    "link-local": "169.254.1.1 fe80::1 fe80::1%eth0 64:ff9b::a9fe:101",
    "carrier-grade NAT": "100.64.0.0 100.127.255.255",
    "unspecified": "0.0.0.0 0.1.2.3 ::",
    "multicast": "224.0.0.1 ff02::1",
    "reserved": "240.0.0.1 255.255.255.255 192.0.2.1 198.19.0.1 2001:db8::1 2001::1 ::7f00:1 100::1",
}


@pytest.mark.parametrize(("address", "kind"), [(a, kind) for kind, text in KINDS.items() for a in text.split()])
def test_only_public_addresses_pass_by_default(address, kind):
    assert special_kind(address) == kind
    assert is_allowed(address, False) == (kind is None)
    assert is_allowed(address, True)


def test_listed_ranges_allow_only_themselves():
    ranges = ("10.1.0.0/16", "fd00::/8")
    assert all(is_allowed(address, ranges) for address in ("10.1.2.3", "::ffff:10.1.2.3", "fd00::1", "8.8.8.8"))
    assert not any(is_allowed(address, ranges) for address in ("10.2.0.1", "127.0.0.1", "fc00::1"))


@pytest.mark.parametrize("host", ["[::1]", "10.0.0.1", "localhost.", "db.localhost"])
def test_literals_and_localhost_are_judged_without_a_look_up(host):
    check_name("localhost.example.org", False)
    with pytest.raises(AddressRefused, match="--allow-private"):
        check_name(host, False)
