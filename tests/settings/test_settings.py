import os

import pytest

from hostwise import UsageError
from hostwise._settings.per_host import PerHost
from hostwise._settings.secrets import Scrubber, comparable
from hostwise._settings.sources import INHERITED, load_settings, parse_assignments, to_inherited, worker_settings


@pytest.fixture(autouse=True)
def nothing_set(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in [name for name in os.environ if name.startswith("HOSTWISE_")]:
        monkeypatch.delenv(name)


def given(*assignments):
    return load_settings(overrides=parse_assignments(assignments))


def test_flags_beat_the_environment_which_beats_the_file(tmp_path, monkeypatch):
    (tmp_path / "hostwise.toml").write_text("[backoff]\nbase = 1\nmax = 2\ndecay = 3\n")
    monkeypatch.setenv("HOSTWISE_BACKOFF__MAX", "20")
    monkeypatch.setenv("HOSTWISE_BACKOFF__DECAY", "30")
    backoff = given("backoff.decay=300").backoff
    assert (backoff.base, backoff.max, backoff.decay, backoff.factor) == (1, 20, 300, 2)


@pytest.mark.parametrize(
    ("text", "seconds"), [("500ms", 0.5), ("10s", 10), ("5m", 300), ("2h", 7200), ("14d", 1209600), ("1.5", 1.5)]
)
def test_durations(text, seconds):
    assert given(f"politeness.delay={text}").politeness.delay == seconds


@pytest.mark.parametrize(
    ("assignment", "named"),
    [
        ("politness.delay=1", "unknown setting politness.delay; did you mean politeness?"),
        ("politeness.dely=1", "did you mean politeness.delay?"),
        ("politeness=1", "politeness = '1': expected a table"),
        ("politeness.delay=-1", "politeness.delay = '-1'"),
        ("politeness.delay=soon", "expected a duration"),
        ("politeness.delay=nan", "expected a duration"),
        ("politeness.connections=0", "politeness.connections"),
        ("politeness.group_by=planet", "'host', 'domain' or 'ip'"),
        ("http.timeout=0", "above zero"),
        ("http.max_body=lots", "expected a size"),
        ("http.user_agent=a\r\nX: y", "http.user_agent"),
        ("backoff.factor=0.5", "backoff.factor"),
        ("backoff.status_codes=[200]", "backoff.status_codes"),
        ("dead.statuses=[200]", "dead.statuses"),
        ("quarantine.patterns=*.zip", "regular expression"),
        ("allow_private=10.0.0.0/99", "allow_private"),
        ("policy.fech.delay=1", "policy.fech: no such stage"),
        ("policy.fetch.clas=a:b", "did you mean policy.fetch.class?"),
        ("options.absent.x=1", "options.absent"),
        ("handlers.store=a:b", "handlers.store"),
        ("handlers.index=nocolon", "module:name"),
        ("stage.fetch.partitions=99", "stage.fetch.partitions"),
        ('hosts."a.test".politeness.delay=x', 'hosts."a.test".politeness.delay'),
        ("hosts.a.test.politeness.delay=1", "with the host in quotes"),
        ('hosts."https://a.test/".queue=q', "no scheme or port"),
        ("redis=localhost", "redis://"),
        ("delay", "expected KEY=VALUE"),
    ],
)
def test_a_senseless_setting_is_an_error_that_names_it(assignment, named):
    with pytest.raises(UsageError) as raised:
        given(assignment)
    assert named in str(raised.value)
    assert "\n" not in str(raised.value)


def test_a_bad_secret_is_not_echoed():
    for assignment in ("redis=http://:hunter22@host", "http.auth=hunter22", "http.headers.X-Key=hunter22\n"):
        with pytest.raises(UsageError) as raised:
            given(assignment)
        assert "hunter22" not in str(raised.value)


def test_unknown_variables_are_errors_but_those_of_kubernetes_are_not(monkeypatch):
    monkeypatch.setenv("HOSTWISE_FLOWER_SERVICE_HOST", "x")
    monkeypatch.setenv("HOSTWISE_REDIS_PORT_6379_TCP", "x")
    monkeypatch.setenv("HOSTWISE_FLOWER__PORT", "6000")
    assert load_settings().flower.port == 6000
    monkeypatch.setenv("HOSTWISE_POLITENESS_DELAY", "1")
    with pytest.raises(UsageError, match="HOSTWISE_POLITENESS_DELAY"):
        load_settings()


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "cp1252"])
def test_a_file_saved_on_windows_reads_like_a_clean_one(tmp_path, encoding):
    (tmp_path / "hostwise.toml").write_bytes('# café\r\n[politeness]\r\ndelay = "2s"\r\n'.encode(encoding))
    assert load_settings().politeness.delay == 2


@pytest.mark.parametrize(
    ("line", "hint"),
    [
        ("out = “x”", "straight quotes"),
        ('out = "C:\\Users"', "single quotes"),
        ("a = 10s", "in quotes"),
        ("a = True", "lower"),
        ("```toml", "Markdown"),
    ],
)
def test_broken_toml_names_the_line_and_the_fix(tmp_path, line, hint):
    (tmp_path / "hostwise.toml").write_text(f"\n{line}\n")
    with pytest.raises(UsageError, match=f"line 2.*{hint}"):
        load_settings()


def test_one_key_of_a_policy_keeps_the_other_shipped_values():
    settings = given("policy.fetch.delay=1s", "policy.default.max_retries=9", "handlers.index=a:b")
    fetch, store, links = map(settings.policy_of, ("fetch", "store", "links"))
    assert (fetch.delay, fetch.max_retries, fetch.max_delay, fetch.continue_on_failure) == (1, 3, 300, True)
    assert (store.max_retries, store.continue_on_failure, settings.policy_of("index").max_retries) == (9, False, 9)
    assert links.continue_on_failure
    assert (given().policy_of("store").max_retries, given().policy_of("store").continue_on_failure) == (0, False)


def test_host_patterns_add_up_and_the_most_specific_wins():
    per_host = PerHost(
        given(
            "politeness.connections=2",
            "http.headers.X-Team=all",
            'hosts."API.Example.org".politeness.delay=3',
            'hosts."API.Example.org".http.headers.x-team=api',
            'hosts."*.example.org".politeness.delay=2',
            'hosts."*.example.org".queue=slow',
            'hosts."bücher.test".politeness.delay=4',
        )
    )
    api = per_host("api.example.org")
    assert (api.politeness.delay, api.politeness.connections, api.queue) == (3, 2, "slow")
    assert api.options.headers == (("x-team", "api"),)
    names = ("www.example.org", "example.org", "example.org.evil.test", "xn--bcher-kva.test")
    assert [per_host(name).politeness.delay for name in names] == [2, 1, 1, 4]


@pytest.mark.parametrize(
    "assignment", ["status_codes=[]", "base=0", "factor=1", "decay=0", "max=1", "max_retry_after=0"]
)
def test_settings_that_make_backoff_inert_draw_a_warning(assignment):
    key = assignment.partition("=")[0]
    assert PerHost(given()).check() == []
    assert PerHost(given(f"backoff.{assignment}")).check()[0].startswith(f"backoff.{key}")
    assert PerHost(given(f'hosts."a.test".backoff.{assignment}')).check()[0].startswith(f'hosts."a.test".backoff.{key}')


def test_a_worker_inherits_exactly_its_supervisors_settings(monkeypatch):
    settings = given("policy.fetch.class=a:b", 'hosts."a.test".http.timeout=5', "allow_private=10.0.0.0/8")
    monkeypatch.setenv(INHERITED, to_inherited(settings))
    assert worker_settings() == settings
    assert worker_settings().policy_of("fetch").max_retries == 3


def test_secrets_are_scrubbed_and_never_published():
    settings = given(
        "redis=redis://:redis-pass@h",
        'hosts."a.test".http.headers.X-Api-Key=header-key',
        "http.proxy=http://u:proxy-pass@h",
        "handlers.index=a:b",
        "options.index.api_token=option-token",
    )
    secrets = "redis-pass header-key proxy-pass option-token"
    assert Scrubber(settings)(f"{secrets} ftp://u:other@h") == "*** *** *** *** ftp://***@h"
    assert not any(secret in f"{comparable(settings)} {settings!r}" for secret in secrets.split())
