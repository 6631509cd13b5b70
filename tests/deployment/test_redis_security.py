import ssl
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import quote

import kombu
import pytest
from celery import Celery
from hypothesis import given
from hypothesis import strategies as st
from kombu.utils.url import parse_url as parse_as_kombu
from redis.connection import parse_url as parse_as_redis
from redis.credentials import CredentialProvider

from _hostwise_redis.urls import escape_password, hide_password
from hostwise import Crawler, HostwiseError, UsageError, install
from hostwise._api.doctor import examine
from hostwise._settings.model import Settings
from hostwise._worker.broker import broker_url
from hostwise._worker.embedded import find_server
from tests.deployment.certificates import issue
from tests.deployment.handlers import notes_in, noting_in
from tests.deployment.running_proj import running_proj
from tests.support.processes import eventually, free_port, is_listening, running
from tests.support.redis_server import redis_server
from tests.support.sentinel import PASSWORD as PRIMARY_PASSWORD
from tests.support.sentinel import SENTINEL_PASSWORD, watched_by_sentinels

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


def crawls_through(broker, **conf):
    """Make a crawl in the state of an app that names only its broker, and return the names of those there."""
    with Celery(broker=broker, set_as_current=False) as app, install(app) as crawler:
        app.conf.update(conf)
        crawler.crawl("mine")
        return [crawl.name for crawl in crawler.crawls()]


class Vault(CredentialProvider):
    def get_credentials(self):
        return (PASSWORD,)


@pytest.mark.parametrize(
    ("url", "conf"),
    [
        ("rediss://:{password}@127.0.0.1:{port}/1?ssl_cert_reqs=CERT_REQUIRED&ssl_ca_certs={ca}", {}),
        ("rediss://:{password}@127.0.0.1:{port}/1?ssl_cert_reqs=CERT_OPTIONAL&ssl_ca_certs={ca}", {}),
        ("rediss://:{password}@localhost:{port}/1?ssl_cert_reqs=CERT_NONE", {}),
        ("rediss://:{password}@localhost:{port}/1?ssl_check_hostname=False&ssl_ca_certs={ca}", {}),
        ("redis://:{password}@127.0.0.1:{port}/1?ssl_ca_certs={ca}", {}),
        ("rediss://:{password}@127.0.0.1:{port}/1", {"ssl_cert_reqs": ssl.CERT_REQUIRED, "ssl_ca_certs": Path}),
        ("redis://:{password}@127.0.0.1:{port}/1", {"ssl_ca_data": str, "ssl_min_version": ssl.TLSVersion.TLSv1_2}),
        ("redis://:{password}@localhost:{port}/1", {"ssl_cert_reqs": ssl.CERT_NONE, "ssl_keyfile": None}),
        ("redis://:{password}@localhost:{port}/1", {"ssl_cert_reqs": None}),
    ],
)
def test_the_state_is_reached_as_celery_reaches_the_apps_broker(secure, url, conf):
    authority = {Path: secure.ca, str: secure.ca.read_text()}
    tls = {name: authority.get(value, value) for name, value in conf.items()}
    broker = url.format(password=quote(PASSWORD, ""), port=secure.port, ca=secure.ca)
    assert crawls_through(broker, broker_use_ssl=tls) == ["mine"]
    with Crawler(secure.url().replace("/0?", "/1?")) as direct:
        assert [crawl.name for crawl in direct.crawls()] == ["mine"]
        direct.crawl("mine").delete()


@pytest.mark.parametrize(
    ("host", "query", "cause"),
    [
        ("127.0.0.1", "", "certificate verify failed"),
        ("127.0.0.1", "?ssl_cert_reqs=CERT_REQUIRED", "certificate verify failed"),
        ("localhost", "?ssl_cert_reqs=CERT_REQUIRED&ssl_ca_certs={ca}", "Hostname mismatch"),
        ("127.0.0.1", "?ssl_cert_reqs=sure", "sure"),
    ],
)
def test_an_apps_redis_is_verified_unless_the_app_says_otherwise(secure, host, query, cause):
    with pytest.raises(HostwiseError, match=cause) as raised:
        crawls_through(secure.url(quote(PASSWORD, ""), host, query.format(ca=secure.ca)))
    assert not leaks(str(raised.value))


def test_an_apps_login_may_be_outside_its_url(secure):
    broker = f"rediss://127.0.0.1:{secure.port}/2?ssl_ca_certs={secure.ca}"
    assert crawls_through(broker, broker_password=PASSWORD) == ["mine"]
    if kombu.VERSION >= (5, 6):  # the first with this option
        assert crawls_through(broker.replace("/2?", f"/3?credential_provider={__name__}.Vault&")) == ["mine"]
    with pytest.raises(UsageError, match=r"ssl_ocsp_context.*redis=URL"):
        crawls_through("redis://127.0.0.1:1", broker_use_ssl={"ssl_ocsp_context": object()})


def test_an_apps_broker_may_be_a_socket_or_behind_sentinels(tmp_path, tmp_path_factory):
    path = tmp_path_factory.mktemp("s") / "r.sock"
    with redis_server(tmp_path, "--unixsocket", path) as server:
        crawls_through(f"redis+socket://{path}?virtual_host=3")
        assert server.client.info("keyspace").keys() == {"db3"}
    with watched_by_sentinels(tmp_path) as watched:
        places = watched.url.rpartition("@")[2].partition("/")[0].split(",")
        broker = ";".join(f"sentinel://:{quote(PRIMARY_PASSWORD, '')}@{place}/2" for place in places)
        options = {"master_name": "crawl", "sentinel_kwargs": {"password": SENTINEL_PASSWORD}}
        crawls_through(broker, broker_transport_options=options)
        assert watched.primary.client.info("keyspace").keys() == {"db2"}


@pytest.mark.parametrize("query", ["ssl_cert_reqs=CERT_REQUIRED&ssl_min_version=771", "ssl_cert_reqs=CERT_NONE"])
def test_our_own_settings_take_celerys_spelling_too(secure, query):
    url = secure.url(query=f"?ssl_ca_certs={secure.ca}&{query}")
    assert [f.level for f in examine(Settings(redis=url)) if f.check in ("redis", "broker")] == ["ok", "ok"]


def test_an_apps_workers_run_on_its_tls_redis(secure, site, tmp_path):
    url = secure.url(quote(PASSWORD, ""), query=f"?ssl_cert_reqs=CERT_REQUIRED&ssl_ca_certs={secure.ca}")
    url = url.replace("/0?", "/5?")
    with running_proj(tmp_path, url, url) as proj:
        proj.submit(site().url())
    assert not leaks(proj.log.read_text())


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
        options = {"master_name": "crawl", "sentinel_kwargs": {"ssl": True, "ssl_ca_certs": str(ca)}}
        conf = {"broker_use_ssl": {"ssl_ca_certs": str(ca)}, "broker_transport_options": options}
        assert crawls_through(f"sentinel://127.0.0.1:{sentinel_port}", **conf) == ["mine"]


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
