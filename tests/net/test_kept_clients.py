import gevent
import pytest

from hostwise._core.turn import clients
from hostwise._http.exchange import Outgoing
from hostwise._http.options import HttpOptions
from hostwise._http.resolver import Resolver
from tests.net.conftest import loopback_only
from tests.net.wire import CLOSE, eventually, response


@pytest.fixture
def take_turn(adapter, ca_bundle, monkeypatch):
    monkeypatch.setattr(clients, "_MOST_KEPT", 2)
    pool = clients.Clients(Resolver(loopback_only), None)
    options = HttpOptions("TestBot/1", 20, 40, adapter=adapter, allow_private=True, ca_bundle=ca_bundle)

    def take(server, due_in, host="site.test"):
        client = pool.take(host, options)
        assert client.fetch(Outgoing(server.url(host=host)), max_body=100).status == 200
        pool.put_away(host, client, due_in)

    yield take
    for host in list(pool._kept):
        pool.take(host, options).close()


@pytest.mark.parametrize("last_wait", [None, 61])
def test_a_connection_waits_only_for_a_turn_that_is_soon(take_turn, serve, tls, last_wait):
    server = serve(tls=tls)
    for due_in in (4, 60, last_wait):
        take_turn(server, due_in)
    assert server.accepted == 1
    eventually(lambda: not server.open)


def test_one_that_the_server_has_closed_is_replaced(take_turn, serve):
    server = serve([response(), CLOSE])
    take_turn(server, 4)
    eventually(lambda: not server.open)
    take_turn(server, 4)
    assert (server.accepted, len(server.requests)) == (2, 2)


def test_hosts_share_none_and_those_that_find_no_room_do_not_push_others_out(take_turn, serve):
    server = serve()
    for host in ("a.test", "b.test", "c.test") * 2:
        take_turn(server, 4, host)
    assert server.accepted == 4
    eventually(lambda: server.open == {1, 2})


def test_one_whose_turn_does_not_come_is_closed(take_turn, serve, monkeypatch):
    server = serve()
    monkeypatch.setattr(clients, "_LATENESS", 0)
    take_turn(server, 0.01)
    take_turn(server, 30)
    take_turn(server, 0.01, "other.test")
    eventually(lambda: gevent.sleep(0.02) or server.open == {1})
