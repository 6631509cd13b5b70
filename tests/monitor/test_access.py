"""Who may do what, and what nobody may see."""

import contextlib
import http.client
import signal
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest
from tornado.web import create_signed_value

from hostwise import UsageError
from hostwise._console.access import LARGEST_REQUEST
from hostwise._console.address import check_address, with_token
from hostwise._settings.model import Settings
from hostwise._settings.secrets import comparable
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
def test_the_token_opens_every_page_and_no_other_site_may_read_or_frame_it(flower, path):
    response = flower.get(path, headers={"Host": "crawl.test"})
    assert response.status_code == 200
    assert "Access-Control-Allow-Origin" not in response.headers
    assert "frame-ancestors 'none'" in response.headers["Content-Security-Policy"]
    assert response.headers["Referrer-Policy"] == "same-origin"


def test_without_the_token_nothing_is_answered(flower):
    paths = [*READS, "/static/js/flower.js", "/static/hostwise/pages.js", "/favicon.ico", "/console/warnings", "/none"]
    paths.remove("/metrics")
    name = f"hostwise-{flower.port}"
    cookies = [flower.token, "2|x", "2|1:0|99:", create_signed_value("another token", name, "in").decode()]
    for headers in (
        {},
        {"Authorization": "Bearer wröng"},
        {"Authorization": "Bearer "},
        {"Connection": "Upgrade", "Upgrade": "websocket"},
        *({"Cookie": f"{name}={cookie}"} for cookie in cookies),
    ):
        assert {flower.get(path, anonymous=True, headers=headers).status_code for path in paths} == {401}
        assert {flower.request("POST", path, anonymous=True, headers=headers).status_code for path in WRITES} == {401}
    assert {flower.get(f"/crawls?token={token}", anonymous=True).status_code for token in ("", "%ff", "x")} == {401}


def test_metrics_are_open_only_to_this_machine(flower):
    for headers, status in (
        ({"Host": "localhost:1"}, 200),
        ({"Host": "[::1]"}, 200),
        ({"Host": "rebound.test"}, 401),
        ({"Host": "127.0.0.1.rebound.test:80"}, 401),
        ({"X-Forwarded-For": "192.0.2.1"}, 401),
    ):
        assert flower.get("/metrics", anonymous=True, headers=headers).status_code == status, headers


def test_the_link_leaves_a_cookie_and_the_token_reaches_no_address_or_log(flower):
    answer = flower.get(f"/hosts?search=a+b&token={flower.token}", anonymous=True, allow_redirects=False)
    assert (answer.status_code, answer.headers["Location"]) == (303, "/hosts?search=a+b")
    assert {"HttpOnly", "SameSite=Lax"} <= set(answer.headers["Set-Cookie"].split("; "))
    assert flower.token not in str(answer.headers)
    assert flower.get("/api/hostwise/crawls", anonymous=True, cookies=answer.cookies).ok

    flower.get(f"/crawls?token={flower.token[:-1]}", anonymous=True)
    flower.request("POST", f"/none?token={flower.token}", anonymous=True)
    assert flower.log.read_text().count(flower.token[:-1]) == 1  # the link itself


@pytest.mark.parametrize("target", ["//other.test/", "/\\other.test/", "http://other.test/", "/\t/other.test/"])
def test_a_login_leads_to_no_other_site(flower, target):
    form = {"token": flower.token, "next": target}
    answer = flower.request("POST", "/login", data=form, anonymous=True, allow_redirects=False)
    assert answer.headers["Location"] == "/crawls"


def test_only_the_password_opens_the_routes_that_start_tasks(flower, guarded):
    for route in ("apply", "async-apply", "send-task", "abort"):
        assert flower.request("POST", f"/api/task/{route}/proj.pay", json={}).status_code == 401
    assert flower.get("/api/task/result/an-id").status_code == 401
    assert guarded.request("POST", "/api/task/send-task/proj.pay", json={"queue": "unserved"}).ok


def test_each_start_makes_a_new_token_unless_there_is_a_secret():
    def start(**flower):
        settings, link = with_token(Settings(flower={"port": free_port(), **flower}))
        return settings.flower.token, link.partition("?token=")[2]

    (token, printed), (other, _) = start(), start()
    assert printed == token != other
    assert start(token="chosen") == ("chosen", "")
    assert start(auth="admin:secret") == (None, "")
    assert "chosen" not in str(comparable(Settings(flower={"token": "chosen"})))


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


def test_firecrawls_api_is_shut_without_a_token_of_its_own(flower, guarded):
    for server in (flower, guarded):
        answer = server.request("POST", "/v2/scrape", json={})
        assert (answer.status_code, "flower.api_token" in answer.json()["error"]) == (403, True)
    for other in ("token", "peer_token"):
        with pytest.raises(UsageError, match="must differ"):
            check_address(Settings(flower={"port": free_port(), "api_token": "same", other: "same"}))


@pytest.mark.parametrize("path", [PEER, *WRITES])
def test_a_large_request_is_refused_before_its_body_is_sent(flower, path):
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", flower.port, timeout=30)) as connection:
        connection.request("POST", path, headers={"Content-Length": str(LARGEST_REQUEST + 1)})
        response = connection.getresponse()
        assert (response.status, b"4 MiB" in response.read()) == (413, True)


def test_a_chunked_request_is_held_to_the_same_limit(flower):
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", flower.port, timeout=30)) as connection:
        connection.request(
            "POST", WRITES[0], headers={"Transfer-Encoding": "chunked", "Authorization": f"Bearer {flower.token}"}
        )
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
