import pytest

from hostwise._render.polls import Polls, endpoint_of, without_cache_busters

NOW = 1_800_000_000


@pytest.mark.parametrize(
    ("query", "left"),
    [
        (f"?_={NOW}123&a=1", "?_=*&a=1"),
        (f"?{NOW - 5}", "?*"),
        ("?r=0.5128374650192837", "?r=*"),
        *((query, query) for query in (f"?since={NOW - 3600}", f"?callback=jQuery_{NOW}000", "?lon=0.1276", f"/{NOW}")),
    ],
)
def test_only_the_time_and_random_fractions_are_cache_busters(query, left):
    assert without_cache_busters(f"http://h/a{query}", NOW) == f"http://h/a{left}"


def test_an_endpoint_is_what_polls_share():
    assert endpoint_of("GET", "http://h/feed/17?t=Oab", None) == endpoint_of("GET", "http://h/feed/18?t=Oac", None)
    assert endpoint_of("POST", "http://h/graphql", b"{cart}") != endpoint_of("POST", "http://h/graphql", b"{price}")


@pytest.mark.parametrize(("pause", "has_news", "is_poll"), [(0, True, False), (0, False, True), (0.2, True, True)])
def test_a_poll_is_sent_by_a_timer_or_brings_nothing_new(pause, has_news, is_poll):
    polls = Polls()
    for n in range(10):
        found = polls.asked("a", now=n + pause)
        polls.answered("a", b"%d" % (n * has_news), took=0.1, now=n + 1)
    assert found == is_poll
    polls.acted()
    assert not polls.asked("a", now=11)
