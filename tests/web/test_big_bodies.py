import functools
import itertools

import gevent
import pytest

from hostwise._core.frontier.big_bodies import reading_slot
from hostwise._http import cpu
from hostwise._http.cpu import giving_way
from hostwise._web.links import extract_links


@pytest.fixture
def clock(monkeypatch):
    """Each look at it takes 0.1 ms."""
    ticks = itertools.count(step=0.0001)
    monkeypatch.setattr(cpu, "monotonic", ticks.__next__)
    monkeypatch.setattr(cpu, "is_cooperative", lambda: True)
    monkeypatch.setattr(cpu, "_budget_of", functools.cache(cpu._Budget))
    yield ticks.__next__
    cpu._budget_of(gevent.get_hub())._after_each_poll.close()


def test_many_long_loops_share_one_round(clock):
    loops = [gevent.spawn(lambda: list(giving_way(range(300)))) for _ in range(50)]
    wakings = []
    while not all(loop.ready() for loop in loops):
        gevent.sleep(1e-6)
        wakings.append(clock())
    # In the first round, they do not know of each other yet.
    assert max(b - a for a, b in itertools.pairwise(wakings[2:])) < 0.05


@pytest.mark.usefixtures("clock")
def test_timers_fire_while_a_big_page_is_read():
    body = "".join(f'<a href="/{number}">' for number in range(2000)).encode()
    reader = gevent.spawn(extract_links, "http://h.test/", body, {}, token="x", requisites=False, wrap=giving_way)
    wakings = 0
    while not reader.ready():
        gevent.sleep(1e-6)
        wakings += 1
    assert len(reader.get().pages) == 2000
    assert wakings > 20


def test_big_bodies_wait_in_line_and_smaller_ones_pass_them():
    reading = []

    def read(size):
        with reading_slot(size):
            reading.append(size)
            gevent.sleep(60)

    readers = [gevent.spawn(read, size) for size in [2_400_000] * 10 + [200_000]]
    gevent.idle()
    assert reading == [2_400_000, 2_400_000, 200_000]
    gevent.killall(readers)
