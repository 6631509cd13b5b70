"""A worker started by Celery's own command, and ways to look at a fleet through Celery."""

import json
import sys
from base64 import b64decode

from hostwise._worker.celery_app import create_app
from tests.support.fleet import ENVIRONMENT
from tests.support.processes import running

CELERY = [sys.executable, "-P", "-m", "celery", "-A", "hostwise.app"]


def start_plain_worker(fleet, *arguments, pool="gevent", environment=None):
    log = fleet._stack.enter_context(fleet.log.open("ab"))
    options = {"cwd": fleet.folder, "env": ENVIRONMENT | (environment or {}), "stdout": log, "stderr": log}
    return fleet._stack.enter_context(running([*CELERY, "worker", "-P", pool, *arguments], **options))


def celery_app_of(fleet):
    return fleet._stack.enter_context(create_app(lambda: fleet.crawler._deployment.settings))


def hosts_queued_on(fleet, queue):
    messages = map(json.loads, fleet.redis.client.lrange(queue, 0, -1))
    return {json.loads(b64decode(message["body"]))[0][0] for message in messages}


def leases(fleet):
    return sum(fleet.redis.client.zcard(f"{prefix}leases") for prefix in fleet.state.database.prefixes)
