"""Who may do what, and what nobody may see."""

import contextlib
import http.client
import signal
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

from hostwise import UsageError
from hostwise._monitor.access import LARGEST_REQUEST
from hostwise._monitor.address import check_address
from hostwise._settings.model import Settings
from tests.monitor.serving import flower_in
from tests.support.fleet import fleet_of, hostwise
from tests.support.processes import eventually, free_port
from tests.support.redis_server import redis_server

PEER = "/api/hostwise/peer"
AUTH, TOKEN = (b"admin", "flöwer: secret".encode()), {"Authorization": "Bearer peer-secret"}
SECRETS = ["redis-secret", "flöwer: secret", "peer-secret", "header-secret", "their-secret"]
READS = ["/", "/tasks", "/broker", "/crawls", "/hosts", "/failures", "/metrics", "/api/workers", "/api/hostwise/hosts"]
WRITES = ["/api/hostwise/hosts/unblock", "/api/task/revoke/no-such-task"]


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    folder = tmp_path_factory.mktemp("guarded")
    settings = {
        "flower": {"auth": "admin:flöwer: secret", "peer_token": "peer-secret"},
        "hosts": {"keyed.test": {"http": {"headers": {"X-Pass": "header-secret"}}}},
        "peers": {"other": {"url": "http://other.test", "token": "their-secret"}},
    }
    with (
        redis_server(folder / "redis", "--requirepass", "redis-secret") as server,
        fleet_of(folder, workers=0, redis=server.url.replace("//", "//:redis-secret@"), **settings) as fleet,
    ):
        fleet.start_worker()
        with flower_in(folder, auth=AUTH) as flower:
            flower.redis = server
            yield flower


@pytest.mark.parametrize("address", ["0.0.0.0", "", "::", "192.0.2.1", "localhost.test", "0"])
def test_an_address_beyond_loopback_needs_a_password(address, monkeypatch):
    monkeypatch.setattr(socket, "create_server", lambda *_, **__: pytest.fail("it tried to listen"))
    with pytest.raises(UsageError, match=r"flower\.auth"):
        check_address(Settings(flower={"address": address}))


def test_the_default_address_is_loopback():
    port = free_port()
    assert check_address(Settings(flower={"port": port})) == f"http://127.0.0.1:{port}"


def test_a_taken_port_is_named_before_anything_starts(flower, tmp_path):
    assert f"port {flower.port}" in hostwise("flower", "--port", flower.port, cwd=tmp_path, expect=2).stderr
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("path", READS)
def test_without_a_password_only_loopback_names_are_answered(flower, path):
    for host, status in {
        "localhost:1": 200,
        "[::1]": 200,
        "rebound.test": 403,
        "127.0.0.1.rebound.test:80": 403,
    }.items():
        response = flower.get(path, headers={"Host": host})
        assert response.status_code == status, host
        assert "Access-Control-Allow-Origin" not in response.headers
        assert "frame-ancestors 'none'" in response.headers["Content-Security-Policy"]


@pytest.mark.parametrize("path", WRITES)
def test_other_sites_cannot_write_with_or_without_a_password(flower, guarded, path):
    for server in (flower, guarded):
        foreign = [{"Sec-Fetch-Site": "cross-site"}, {"Sec-Fetch-Site": "same-site"}]
        foreign += [{"Origin": "null"}, {"Origin": "http://127.0.0.1:1"}]
        own = [{}, {"Sec-Fetch-Site": "same-origin"}, {"Origin": server.url}]
        answers = [server.request("POST", path, json={"host": "a.test"}, headers=each) for each in foreign + own]
        assert [answer.status_code for answer in answers] == [403] * 4 + [200] * 3


def test_the_password_guards_all_but_the_health_check(guarded):
    assert guarded.get("/healthcheck", auth=None).ok
    for wrong in ({"auth": None}, {"auth": ("admin", "wrong")}, {"auth": None, "headers": TOKEN}):
        assert {guarded.get(path, **wrong).status_code for path in READS} == {401}
        assert {guarded.request("POST", path, **wrong).status_code for path in WRITES} == {401}
    assert {guarded.get(path, headers={"Host": "crawl.test"}).status_code for path in READS} == {200}


def test_only_the_token_opens_the_peer_route(flower, guarded):
    def status(server, **options):
        return server.request("POST", PEER, json={"urls": [], "from_a_later_release": 1}, **options).status_code

    assert status(guarded, auth=None, headers=TOKEN) == 200
    assert status(guarded) == status(guarded, auth=None, headers={"Authorization": "Bearer wröng"}) == 401
    assert status(flower) == status(flower, headers={"Authorization": "Bearer None"}) == 403


@pytest.mark.parametrize("path", [PEER, *WRITES])
def test_a_large_request_is_refused_before_its_body_is_sent(flower, path):
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", flower.port, timeout=30)) as connection:
        connection.request("POST", path, headers={"Content-Length": str(LARGEST_REQUEST + 1)})
        response = connection.getresponse()
        assert (response.status, b"4 MiB" in response.read()) == (413, True)


def test_a_chunked_request_is_held_to_the_same_limit(flower):
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", flower.port, timeout=30)) as connection:
        connection.request("POST", WRITES[0], headers={"Transfer-Encoding": "chunked"})
        connection.send(b"%x\r\n" % (LARGEST_REQUEST + 1))
        assert connection.getresponse().status == 400


def test_no_page_shows_a_secret(guarded):
    workers = eventually(lambda: guarded.get("/api/workers?refresh=1").json(), timeout=90)
    texts = [guarded.get(path).text for path in (*READS, *(f"/worker/{name}" for name in workers))]
    assert "broker_url" in texts[-1]
    for text in (*texts, guarded.log.read_text()):
        assert [secret for secret in SECRETS if secret in text] == []


def test_a_frozen_redis_does_not_stall_other_requests(guarded):
    with ThreadPoolExecutor() as threads:
        guarded.redis.process.send_signal(signal.SIGSTOP)
        try:
            waiting = [threads.submit(guarded.get, path) for path in ("/hosts", "/metrics", "/api/hostwise/crawls")]
            assert all(guarded.get(path, timeout=8).ok for path in ["/healthcheck", "/tasks"] * 10)
            assert not any(request.done() for request in waiting)
        finally:
            guarded.redis.process.send_signal(signal.SIGCONT)
        assert all(request.result().ok for request in waiting)
