"""The handle that users' own clients hold."""

import pickle
import subprocess
import sys
from contextlib import closing

import pytest
import requests
from hypothesis import assume, example, given
from hypothesis import strategies as st

import hostwise_backoff
from hostwise import Crawler
from hostwise._web.urls import BadUrl, host_of, normalize
from hostwise_backoff import HostBlocked, HostNotDue, SharedHosts, StateError
from hostwise_backoff._host_names import host_name
from tests.support.processes import free_port
from tests.support.web import Reply

NAMES = st.lists(st.text("abXZ09_-éßİ例😀Ａ", min_size=1, max_size=6), min_size=1, max_size=3).map(".".join)
ADDRESSES = st.sampled_from(["0x7f.1", "2130706433", "127.1", "[0:0::1]", "[::FFFF:1.2.3.4]", "%41.test", "a。test"])
URLS = st.tuples(
    st.sampled_from(["http://", "HTTPS://", "", " http://", "\ufeffhttps://", "http:\\\\", "http:", "//"]),
    NAMES | ADDRESSES,
    st.sampled_from(["", "."]),
    st.sampled_from(["", ":80", ":8080"]),
    st.sampled_from(["", "/", "/a@b:c", "?u=http://other.test/", "#x", "\\@other.test", " \n"]),
).map("".join)


@given(URLS)
@example("localhost:8080/a")
@example("http://Faß.test./")
def test_a_host_has_the_name_that_the_crawler_gives_it(url):
    try:
        expected = host_of(normalize(url))
    except BadUrl:
        assume(False)
    assert host_name(url) == expected


@pytest.mark.parametrize("url", ["http://Faß.test./", "http://例.test:81/", "http://me:word@A_b.test/"])
def test_preparing_a_request_does_not_change_its_host(url):
    assert host_name(requests.Request("GET", url).prepare().url) == host_name(url)


@pytest.mark.parametrize("url", ["", "ftp://me:secret@a.test/", "http://me:secret@[bad"])
def test_a_bad_url_is_refused_without_its_password(url):
    with pytest.raises(ValueError, match="URL") as error:
        host_name(url)
    assert "secret" not in str(error.value)


@pytest.mark.parametrize(
    "option",
    [
        {"delay": -1},
        {"delay": "1s"},
        {"base": float("nan")},
        {"factor": 0.5},
        {"jitter": 2},
        {"status_codes": [200]},
        {"wait": 5},
    ],
)
def test_a_senseless_option_is_named(option):
    with pytest.raises(ValueError, match=f"^{next(iter(option))} = "):
        SharedHosts("redis://127.0.0.1", **option)


def test_an_unreachable_redis_stops_requests_but_loses_no_response(site, caplog):
    hosts, web = SharedHosts(f"redis://:secret@127.0.0.1:{free_port()}"), site({"/": Reply(429)})
    with pytest.raises(StateError, match="cannot use Redis") as error:
        hosts.wait(web.url())
    assert hosts.report(requests.get(web.url()))
    assert "was not reported" in caplog.text
    assert "secret" not in f"{error.value} {hosts!r} {caplog.text}"


def test_the_stored_partition_count_is_adopted(redis):
    with Crawler(redis.url, partitions=5) as crawler, closing(SharedHosts(redis.url)) as hosts:
        for name in (f"h{number}.test" for number in range(8)):
            crawler.block(name, "1h", reason="the owner asked")
            with pytest.raises(HostBlocked, match=rf"{name} is blocked for 3,\d+\.\ds, until .* UTC: the owner asked"):
                hosts.wait(f"https://{name.upper()}.:8443/page")


def test_a_refusal_survives_pickling():
    refusal = HostBlocked("a.test", 5.0, 1e9, "HTTP 429")
    assert str(pickle.loads(pickle.dumps(refusal))) == str(refusal)


def test_a_long_gap_is_refused_with_its_length(redis):
    with closing(SharedHosts(redis.url, delay=600)) as hosts:
        hosts.wait("a.test")
        with pytest.raises(HostNotDue) as refusal:
            hosts.wait("a.test")
        assert 500 < round(hosts.due_in("a.test"), 3) <= refusal.value.wait <= 600
        assert hosts.due_in("b.test") == 0


def test_a_forked_child_and_its_parent_both_go_on(redis):
    script = f"""
import os, sys
from hostwise_backoff import SharedHosts
hosts = SharedHosts({redis.url!r}, delay=600)
hosts.wait("parent.test")
child = os.fork()
for number in range(200):
    assert hosts.due_in("parent.test") > 0 if child else hosts.due_in("idle.test") == 0
if not child:
    hosts.wait("child.test")
    hosts.close()
    sys.exit()
assert os.waitpid(child, 0)[1] == 0 and hosts.due_in("child.test") > 0
assert "celery" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_every_public_name_exists():
    assert [getattr(hostwise_backoff, name).__name__ for name in hostwise_backoff.__all__] == hostwise_backoff.__all__
