"""The faults. Each is given `feed`, which enqueues the URLs that it is to disturb, and returns what it did."""

import contextlib
import json
import os
import signal
import time
from base64 import b64decode
from collections import Counter
from pathlib import Path

import psutil
import redis

from hostwise._tickets.outbox import Outbox
from hostwise._worker.celery_app import create_app
from tests.faults.judge import Fault
from tests.faults.web import read_log
from tests.support.fleet import ROOT
from tests.support.processes import eventually

CLOCK_ERRORS = {"right": 0, "fast": 600, "slow": -600}
BROKER_DATABASE = 1
CALLBACK_QUEUE = "callbacks"


class Injector:
    def __init__(self, fleet, server, broker_relay, log_file, random):
        self._broker_relay = broker_relay
        self._fleet, self._server, self._log_file, self._random = fleet, server, log_file, random
        self._settings = fleet.crawler._deployment.settings
        self._queues = self._settings.queues_of("fetch")
        self._broker = redis.Redis("127.0.0.1", server.port, BROKER_DATABASE, protocol=2)
        self._supervisors = {name: self._start_worker(name, error) for name, error in CLOCK_ERRORS.items()}
        fleet.await_workers(len(CLOCK_ERRORS))

    def in_random_order(self):
        faults = [self.kill, self.freeze, self.restart, self.purge, self.double, self.exhaust_memory, self.cut_broker]
        return self._random.sample(faults, len(faults))

    def kill(self, feed):
        name, worker = self._busy_worker(feed)
        worker.kill()
        killed_at = time.time()
        eventually(lambda: worker.pid not in self._pids() and len(self._pids()) == len(CLOCK_ERRORS), timeout=90)
        return Fault("kill", killed_at, killed_at, name)

    def freeze(self, feed):
        name, worker = self._busy_worker(feed)
        os.kill(worker.pid, signal.SIGSTOP)
        try:
            eventually(lambda: worker.status() == psutil.STATUS_STOPPED, step=0.001)
            frozen_at = time.time()
            time.sleep(self._settings.turn.lease + 1.5)
            return Fault("freeze", frozen_at, time.time(), name)
        finally:
            os.kill(worker.pid, signal.SIGCONT)

    def restart(self, feed):
        started = self._under_way(feed)
        self._server.stop()
        time.sleep(self._settings.turn.lease / 4)
        self._server.start()
        return Fault("restart", started, time.time())

    def exhaust_memory(self, feed):
        started = self._under_way(feed)
        self._server.client.config_set("maxmemory", 1)
        time.sleep(self._settings.turn.lease + 0.5)
        refusals = self._server.client.info("errorstats")["errorstat_OOM"]["count"]
        self._server.client.config_set("maxmemory", 0)
        return Fault("out of memory", started, time.time(), messages=refusals)

    def cut_broker(self, feed):
        feed()
        eventually(lambda: read_log(self._log_file, last_bytes=2000)[-1:] > [(time.time() - 0.3,)])
        started, self._broker_relay.is_cut = time.time(), True
        try:
            time.sleep(self._settings.turn.lease + 0.5)
            unsent = Outbox(self._fleet.state.database).unsent_callbacks()
            return Fault("broker outage", started, time.time(), messages=unsent)
        finally:
            self._broker_relay.is_cut = False

    def purge(self, feed):
        started = time.time()
        with self._messages_piling_up(feed):
            lost = self._queued()
            # A callback that the broker has taken is in the broker's care.
            self._broker.delete(*set(self._broker.keys()) - {CALLBACK_QUEUE.encode()})
        return Fault("purge", started, time.time(), messages=lost)

    def double(self, feed):
        started = time.time()
        with self._messages_piling_up(feed):
            copies = [(queue, message) for queue in self._queues for message in self._broker.lrange(queue, 0, -1)]
            for queue, message in copies:
                self._broker.lpush(queue, message)
        time.sleep(1)
        for queue, message in copies:  # and once more, in the middle of the turns
            self._broker.lpush(queue, message)
        return Fault("double", started, time.time(), messages=len(copies))

    def callbacks(self):
        """What has reached the user's queue: each message's task, id and arguments."""
        messages = map(json.loads, self._broker.lrange(CALLBACK_QUEUE, 0, -1))
        return [(m["headers"]["task"], m["headers"]["id"], *json.loads(b64decode(m["body"]))[0]) for m in messages]

    def _start_worker(self, name, clock_error):
        environment = {
            "HOSTWISE_HTTP__USER_AGENT": f"hostwise {name}",
            "PYTHONPATH": os.pathsep.join([str(Path(__file__).parent / "wrong_clock"), str(ROOT)]),
            "CLOCK_ERROR": str(clock_error),
        }
        return psutil.Process(self._fleet.start_worker(environment=environment).pid)

    def _pids(self):
        own = {child.pid for supervisor in self._supervisors.values() for child in supervisor.children()}
        return own.intersection(self._fleet.worker_pids())

    def _under_way(self, feed):
        feed()
        time.sleep(self._random.uniform(0.7, 1.5))
        return time.time()

    def _busy_worker(self, feed):
        self._under_way(feed)

        def busy():
            lately = Counter(r.worker for r in read_log(self._log_file, last_bytes=20_000) if r.at > time.time() - 0.5)
            return sorted(name for name, count in lately.items() if count >= max(lately.values()) / 2)

        name = self._random.choice(eventually(busy))
        return name, self._supervisors[name].children()[0]

    def _queued(self):
        return sum(map(self._broker.llen, self._queues))

    @contextlib.contextmanager
    def _messages_piling_up(self, feed):
        """Idle workers take each message at once, so a purge would find nothing."""
        # Not a pooled connection: kombu's pools outlive an app, and an earlier fault may have cut theirs.
        with create_app(lambda: self._settings) as app, app.connection_for_write() as connection:

            def tell_all(command):
                for queue in self._queues:
                    app.control.broadcast(command, {"queue": queue}, connection=connection)

            def consuming():
                inspector = app.control.inspect(limit=len(CLOCK_ERRORS), timeout=2, connection=connection)
                replies = inspector.active_queues() or {}
                return [len(queues) for queues in replies.values()]

            def until_consuming(count, command):
                def has_obeyed():
                    tell_all(command)
                    return consuming() == [count] * len(CLOCK_ERRORS)

                eventually(has_obeyed, timeout=60)

            until_consuming(0, "cancel_consumer")
            time.sleep(1)  # the last blocking reads run out
            feed()
            eventually(self._queued)
            time.sleep(0.3)
            yield
            until_consuming(len(self._queues), "add_consumer")
