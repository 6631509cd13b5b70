from types import SimpleNamespace
from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st
from kombu.utils.url import parse_url as parse_as_kombu
from redis.connection import parse_url as parse_as_redis

from hostwise import Crawler, HostwiseError
from hostwise._doctor.checks import examine
from hostwise._runtime.embedded import find_server
from hostwise._settings.model import Settings
from hostwise._tasks.broker import broker_url
from hostwise_backoff._redis_urls import escape_password, hide_password
from tests.deployment.certificates import issue
from tests.deployment.handlers import notes_in, noting_in
from tests.support.processes import eventually, free_port, is_listening, running
from tests.support.redis_server import redis_server

PASSWORD = "Alpha/Bravo?Delta#Echo@Golf:Hotel;India+[Kilo%"
WORDS = ("Alpha", "Bravo", "Delta", "Echo", "Golf", "Hotel", "India", "Kilo")


def leaks(text):
    return [word for word in WORDS if word.lower() in text.lower()]


@pytest.fixture(scope="module")
def secure(tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("tls"), free_port()
    ca, certificate, key = issue(folder)
    options = ("--tls-port", port, "--tls-cert-file", certificate, "--tls-key-file", key, "--tls-auth-clients", "no")
    with redis_server(folder, "--requirepass", PASSWORD, *options):

        def url(password=PASSWORD, host="127.0.0.1", query=f"?ssl_ca_certs={ca}"):
            return f"rediss://:{password}@{host}:{port}/0{query}"

        yield SimpleNamespace(url=url, port=port, ca=ca)


def test_a_fleet_runs_over_tls_and_keeps_the_password_to_itself(secure, new_fleet, site, tmp_path):
    fleet, web = new_fleet(redis=secure.url(), log={"level": "debug"}, **noting_in(tmp_path)), site()
    assert [result.outcome for result in fleet.run(web.urls(3)).values()] == ["fetched"] * 3
    assert notes_in(tmp_path).keys() == set(web.urls(3))
    assert "Connected to rediss://" in fleet.log.read_text()
    assert not leaks(fleet.log.read_text() + repr(fleet.state.fleet.roll_call()))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"query": ""}, "certificate verify failed"),
        ({"host": "localhost"}, "Hostname mismatch"),
        ({"password": PASSWORD + "!"}, "invalid username-password"),
        ({"password": quote(PASSWORD + "!", "")}, "invalid username-password"),
    ],
)
def test_state_and_broker_both_refuse_a_bad_certificate_or_password(secure, change, cause):
    with pytest.raises(HostwiseError, match=cause) as raised:
        Crawler(secure.url(**change))
    findings = examine(Settings(redis=secure.url(), broker=secure.url(**change)))
    [broker] = [finding for finding in findings if finding.check == "broker"]
    assert broker.level == "problem"
    assert cause in broker.message
    assert not leaks(f"{raised.value} {findings}")


def test_sentinels_and_their_primary_are_reached_over_tls(tmp_path):
    ca, certificate, key = issue(tmp_path)
    port, sentinel_port = free_port(), free_port()
    tls = ("--tls-cert-file", certificate, "--tls-key-file", key, "--tls-ca-cert-file", ca, "--tls-auth-clients", "no")
    (config := tmp_path / "sentinel.conf").write_text(
        f"bind 127.0.0.1\nport 0\ndir {tmp_path}\ntls-replication yes\nsentinel monitor crawl 127.0.0.1 {port} 1\n"
    )
    with (
        redis_server(tmp_path, "--tls-port", port, *tls),
        running([find_server(), config, "--sentinel", "--tls-port", sentinel_port, *tls]),
    ):
        eventually(lambda: is_listening(sentinel_port))
        url = f"rediss+sentinel://127.0.0.1:{sentinel_port}/crawl"
        for query, level in ((f"?ssl_ca_certs={ca}", "ok"), ("", "problem")):
            findings = examine(Settings(redis=url + query, broker=url + query))
            assert [f.level for f in findings if f.check in ("redis", "broker")] == [level, level], findings


@pytest.mark.parametrize("rest", ["127.0.0.1:1", "127.0.0.1:1/", "127.0.0.1:x/crawl", "127.0.0.1:1/crawl/first"])
def test_a_sentinel_url_that_cannot_be_read_is_named_without_its_password(rest):
    url = f"redis+sentinel://:{PASSWORD}@{rest}"
    for attempt in (lambda: Crawler(url), lambda: broker_url(Settings(broker=url))):
        with pytest.raises(HostwiseError, match=r"HOST:PORT/NAME|Port") as raised:
            attempt()
        assert not leaks(str(raised.value))


def test_options_that_only_redis_py_knows_do_not_break_the_broker(secure):
    query = f"password={quote(PASSWORD, '')}&db=1&socket_timeout=5&ssl_ca_certs={secure.ca}"
    findings = examine(Settings(redis=f"rediss://127.0.0.1:{secure.port}?{query}"))
    assert [finding.level for finding in findings if finding.check in ("redis", "broker")] == ["ok", "ok"]
    assert not leaks(str(findings))


@given(st.text("aZ1/?#@:;&=+[]$!é", min_size=1), st.booleans(), st.sampled_from(["", "?ssl_ca_certs=/ca.pem"]))
def test_any_password_arrives_whole_whether_pasted_or_encoded(password, is_encoded, query):
    url = f"rediss://me:{quote(password, '') if is_encoded else password}@[::1]:7000/2{query}"
    state, broker = parse_as_redis(escape_password(url)), parse_as_kombu(broker_url(Settings(redis=url)))
    assert (state["password"], state["host"], state["port"]) == (password, "::1", 7000)
    assert (broker["password"], broker["hostname"], broker["port"]) == (password, "::1", 7000)
    assert hide_password(url) == f"rediss://***@[::1]:7000/2{query}"


@pytest.mark.parametrize("url", ["redis://localhost:1/0?ssl_ca_certs=/a@b/ca.pem", "unix:///run/a:b@c.sock"])
def test_an_at_sign_in_a_path_is_not_taken_for_a_password(url):
    assert escape_password(url) == url
