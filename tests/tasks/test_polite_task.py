"""PoliteTask in a user's own app: the examples of the docs and a few more tasks, on a real prefork worker."""

import os
import runpy
import subprocess
import sys
import time
from collections import Counter
from contextlib import closing
from types import SimpleNamespace

import pytest
from celery import chord

from _hostwise_redis.database import Database
from hostwise import Crawler, UsageError
from hostwise_backoff import HostBlocked
from hostwise_backoff._inner import HostControl, HostRule
from tests.backoff.examples import examples
from tests.backoff.test_adapter import keeps_delay
from tests.support.processes import eventually, running
from tests.support.redis_server import redis_server
from tests.support.web import Reply, redirect

VISIBILITY_TIMEOUT = 2
MORE_TASKS = f"""
import time
import redis
from celery import signals

app.conf.broker_transport_options = {{"visibility_timeout": {VISIBILITY_TIMEOUT}}}
journal = redis.Redis.from_url(os.environ["REDIS_URL"], protocol=2)
slow = SharedHosts(os.environ["REDIS_URL"], delay=600)
slow_session = requests.Session()
slow_session.mount("http://", PoliteAdapter(slow))
quick = SharedHosts(os.environ["REDIS_URL"], delay=0.1, base=0.05, learn=False)


@signals.task_prerun.connect
def note_delivery(task_id, **_):
    journal.rpush("deliveries", task_id)


@app.task(base=PoliteTask, hosts=hosts, bind=True, max_retries=0, autoretry_for=(Exception,))
def describe(self, before, url):
    journal.rpush("bodies", self.request.id)
    self.report(session.get(url))
    request = self.request
    return [before, request.id, request.retries, request.delivery_info["routing_key"], request.headers.get("trace")]


@app.task(base=PoliteTask, hosts=quick, bind=True, max_sleep=0.05, max_reruns=2)
def hurry(self, url):
    self.report(requests.get(url))


@app.task(base=PoliteTask, hosts=slow, url_of=lambda self, job: job["link"])
def dawdle(job):
    time.sleep(0.2)
    return slow_session.get(job["link"]).text


@app.task
def echo(value):
    return value
"""


@pytest.fixture(scope="module")
def user(tmp_path_factory):
    folder = tmp_path_factory.mktemp("user")
    (folder / "their_app.py").write_text(examples(with_celery=True) + MORE_TASKS)
    with redis_server(folder / "redis") as redis, pytest.MonkeyPatch.context() as patch:
        patch.setenv("REDIS_URL", redis.url)
        command = [sys.executable, "-m", "celery", "-A", "their_app", "worker", "-c", 2, "-Q", "celery,other"]
        command += ["--without-mingle", "--without-gossip", "--logfile", folder / "worker.log"]
        with running(command, cwd=folder, stdout=subprocess.DEVNULL), Crawler(redis.url) as crawler:
            names = runpy.run_path(os.fspath(folder / "their_app.py"), run_name="their_app")
            with names["app"]:
                assert names["echo"].delay(1).get(60) == 1
                yield SimpleNamespace(**names, crawler=crawler)
                # A result that is collected later would unsubscribe, and keep trying to reach the stopped Redis.
                consumer = names["app"].backend.result_consumer
                consumer.stop()
                consumer._pubsub = None


def noted(user, what):
    return Counter(id.decode() for id in user.journal.lrange(what, 0, -1))


@pytest.mark.parametrize("task", ["download", "download_through_session"])
def test_the_examples_run_again_after_a_throttle_signal(user, site, task):
    web = site({"/": [Reply(429, headers={"Retry-After": "1"}), Reply(body="at last")]})
    assert getattr(user, task).delay(web.url()).get(60) == "at last"
    assert len(web.log) == 2
    assert web.log[1].at - web.log[0].at >= 1
    assert [incident.folded for incident in user.crawler.incidents(web.host)] == [0]


def test_a_day_long_block_runs_the_body_once_and_keeps_id_queue_chain_and_retries(user, site):
    web = site()
    user.crawler.block(web.host, "24h")
    polite = user.describe.s(web.url()).set(queue="other", headers={"trace": "kept"})
    last = (user.echo.s("first") | polite | user.echo.s()).delay()
    id, blocked_at = last.parent.id, time.monotonic()
    # More deliveries than visibility timeouts: no message has been held for a whole one.
    eventually(lambda: noted(user, "deliveries")[id] >= 10)
    assert time.monotonic() - blocked_at > 1.5 * VISIBILITY_TIMEOUT
    assert (last.parent.state, web.log) == ("RETRY", [])
    assert "is blocked for 86," in str(last.parent.info)

    user.crawler.unblock(web.host)
    assert last.get(60) == ["first", id, 0, "other", "kept"]
    eventually(lambda: not user.journal.hlen("unacked"))
    assert noted(user, "bodies")[id] == len(web.log) == 1


def test_a_block_on_a_redirects_target_does_not_run_the_body_again_and_again(user, site):
    target = site()
    user.crawler.block(target.host, "24h")
    result = user.describe.delay(None, site({"/": redirect(target.url())}).url())
    eventually(lambda: noted(user, "deliveries")[result.id] >= 4)
    assert noted(user, "bodies")[result.id] == 1
    user.crawler.unblock(target.host)
    assert result.get(60)[2] == 0
    assert len(target.log) == 1


def test_many_tasks_for_one_host_keep_the_delay(user, site):
    web, since = site(), time.time()
    result = chord([user.hurry.s(url) for url in web.urls(15)], user.echo.s()).delay()
    assert len(result.get(60)) == len(web.log) == 15
    assert keeps_delay(web.log, 0.1, since)


def test_waiting_tasks_do_not_stampede_but_each_keep_a_place_in_line(user, site):
    web = site()
    user.slow.wait(web.url())
    results = [user.dawdle.delay({"link": url}) for url in web.urls(4)]
    eventually(lambda: all(noted(user, "deliveries")[result.id] >= 4 for result in results))
    assert sorted(round((result.info.until - time.time()) / 600) for result in results) == [1, 2, 3, 4]
    user.app.control.revoke([result.id for result in results])


def test_with_the_adapter_one_request_waits_once(user, site):
    assert user.dawdle.delay({"link": site().url()}).get(60) == "ok"


def test_a_host_that_always_refuses_fails_the_task_in_the_end(user, site):
    web = site({"/": Reply(503)})
    with pytest.raises(HostBlocked, match="HTTP 503"):
        user.hurry.delay(web.url()).get(60)
    assert len(web.log) == 3


def test_a_call_without_a_url_fails_with_the_fix(user):
    with pytest.raises(UsageError, match="name an argument `url`"):
        user.download.delay(5).get(60)


def test_a_direct_or_eager_call_waits_in_place_or_raises(user, site):
    web, since = site(), time.time()
    assert user.download(web.url()) == user.download.apply([web.url()]).get() == "ok"
    assert keeps_delay(web.log, 0.5, since)
    user.crawler.block(web.host, "1h")
    with pytest.raises(HostBlocked):
        user.download(web.url())


def test_importing_it_leaves_the_users_process_alone():
    script = """
import logging, sys
from celery import Celery, _state, current_app, signals
app = Celery()
def snapshot():
    receivers = {name: len(getattr(signals, name).receivers) for name in signals.__all__}
    return receivers, list(logging.root.handlers), set(_state._apps), set(_state._on_app_finalizers)
before = snapshot()
from hostwise import PoliteTask
assert snapshot() == before and current_app._get_current_object() is app and not app.finalized
assert "gevent" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_tasks_give_up_their_places_in_line_when_a_rule_shortens_the_delay(user, site):
    web = site()
    with closing(Database(os.environ["REDIS_URL"])) as database:
        control = HostControl(database, configured_delay=lambda host: 0)
        control.set(HostRule(web.host, delay=600))
        results = [user.hurry.delay(url) for url in web.urls(3)]
        eventually(lambda: sorted(result.state for result in results) == ["RETRY", "RETRY", "SUCCESS"])
        control.set(HostRule(web.host, delay=0.1))
    eventually(lambda: len(web.log) == 3)
