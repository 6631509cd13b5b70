import itertools
from types import SimpleNamespace

import gevent

from hostwise._core.frontier import big_bodies
from hostwise._core.frontier.big_bodies import giving_way, reading_slot
from hostwise._web.links import extract_links


def test_timers_fire_while_a_big_page_is_read(monkeypatch):
    clock = itertools.count(step=0.0001)
    monkeypatch.setattr(big_bodies, "time", SimpleNamespace(monotonic=lambda: next(clock)))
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
