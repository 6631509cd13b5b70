import socket
import threading

import pytest

from hostwise._http.failures import LookupFailed, UnknownHost
from hostwise._http.resolver import Resolver
from hostwise._trouble import LocalTrouble


class Dns:
    def __init__(self, *addresses):
        self.addresses = addresses or ("192.0.2.1", "192.0.2.1", "2001:db8::1")
        self.asked = []
        self.error = None

    def __call__(self, host, *args):
        self.asked.append(host)
        if self.error:
            raise self.error
        return [(0, 0, 0, "", (address, 0)) for address in self.addresses]


def test_answers_are_kept_for_a_minute_and_only_real_ones_are_announced():
    dns, now, announced = Dns(), [0], []
    resolver = Resolver(dns, clock=lambda: now[0])
    resolver.on_resolved = announced.append
    for now[0], fresh, look_ups in [(0, False, 1), (59, False, 1), (60, False, 2), (61, True, 3)]:
        assert resolver.resolve("a.test", fresh=fresh) == ("192.0.2.1", "2001:db8::1")
        assert dns.asked == announced == ["a.test"] * look_ups


def test_literals_need_no_look_up():
    dns = Dns()
    assert [Resolver(dns).resolve(host) for host in ("192.0.2.7", "[::1]")] == [("192.0.2.7",), ("::1",)]
    assert not dns.asked


@pytest.mark.parametrize(
    ("error", "kind"),
    [
        (socket.gaierror(socket.EAI_NONAME, "x"), UnknownHost),
        (socket.gaierror(socket.EAI_NODATA, "x"), UnknownHost),
        (UnicodeError("label empty or too long"), UnknownHost),
        (socket.gaierror(socket.EAI_AGAIN, "x"), LookupFailed),
        (socket.gaierror(socket.EAI_FAIL, "x"), LookupFailed),
        (OSError(24, "Too many open files"), LocalTrouble),
        (socket.gaierror(socket.EAI_MEMORY, "x"), LocalTrouble),
        (RuntimeError("can't start new thread"), LocalTrouble),
    ],
)
def test_failures_are_told_apart_and_not_kept(error, kind):
    dns = Dns()
    resolver = Resolver(dns)
    dns.error = error
    with pytest.raises(kind):
        resolver.resolve("a.test")
    dns.error = None
    assert resolver.resolve("a.test")


def test_the_oldest_name_makes_room(monkeypatch):
    monkeypatch.setattr("hostwise._http.resolver.MAX_CACHED_NAMES", 5)
    dns = Dns()
    resolver = Resolver(dns, clock=lambda: 0)
    for number in [*range(6), 1, 0]:
        resolver.resolve(f"h{number}.test")
    assert dns.asked[6:] == ["h0.test"]


def test_the_system_resolver_is_found_at_call_time(monkeypatch):
    resolver = Resolver()
    monkeypatch.setattr(socket, "getaddrinfo", Dns("192.0.2.9"))
    assert resolver.resolve("a.test") == ("192.0.2.9",)


def test_the_next_address_is_tried_when_one_does_not_answer(new_client, adapter, serve):
    server = serve()
    with socket.socket() as unlistening:
        unlistening.bind(("127.0.0.2", server.port))
        client = new_client(adapter, Resolver(Dns("127.0.0.2", "127.0.0.1")))
        assert client.get(server.url(host="site.test"), max_body=100).address == "127.0.0.1"


def test_the_address_that_worked_is_tried_first_from_then_on(new_client, adapter, serve):
    server, now = serve(), [0]
    resolver = Resolver(Dns("127.0.0.2", "127.0.0.1"), clock=lambda: now[0])
    with socket.socket() as revived:
        revived.bind(("127.0.0.2", server.port))
        new_client(adapter, resolver).get(server.url(host="site.test"))
        revived.listen()
        now[0] = 1000
        assert new_client(adapter, resolver).get(server.url(host="site.test")).address == "127.0.0.1"


def test_a_name_has_one_look_up_at_a_time_and_a_late_answer_is_kept():
    dns, answer = Dns(), threading.Event()
    resolver = Resolver(lambda *query: (dns(*query), answer.wait(20))[0])
    for fresh in (False, False, True):
        with pytest.raises(LookupFailed):
            resolver.resolve("a.test", fresh=fresh, timeout=0.02)
    answer.set()
    assert resolver.resolve("a.test")
    assert dns.asked == ["a.test"]


def test_a_fresh_answer_never_comes_from_an_earlier_look_up():
    dns, outage_over = Dns(), threading.Event()

    def getaddrinfo(*query):
        if outage_over.is_set():
            return dns(*query)
        outage_over.wait(20)
        raise socket.gaierror(socket.EAI_NONAME, "x")

    resolver = Resolver(getaddrinfo)
    with pytest.raises(LookupFailed):
        resolver.resolve("a.test", timeout=0.2)
    threading.Timer(0.05, outage_over.set).start()
    assert resolver.resolve("a.test", fresh=True)
