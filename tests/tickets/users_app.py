"""A user's Celery app. Its tasks note each call in a Redis list. The environment says where the servers are."""

import json
import os

import redis
from celery import Celery

import hostwise

SERVER = os.environ["USERS_REDIS"].removesuffix("/0")
app = Celery("users", broker=f"{SERVER}/1", backend=f"{SERVER}/2", set_as_current=False)
app.conf.task_routes = {"bad": {"queue": "complaints"}}
app.conf.result_backend_transport_options = {"retry_policy": {"max_retries": 0}}
crawler = hostwise.install(app, redis=f"{SERVER}/0")
notes = redis.Redis.from_url(f"{SERVER}/3", protocol=2)


def note(task, tag, value):
    call = {
        "task": task.name,
        "id": task.request.id,
        "queue": task.request.delivery_info["routing_key"],
        "value": value,
    }
    notes.rpush(tag, json.dumps(call))
    return value


def calls(tag):
    return [json.loads(call) for call in notes.lrange(tag, 0, -1)]


@app.task(name="ok", bind=True, shared=False)
def ok(self, value, tag):
    return note(self, tag, value)


@app.task(name="bad", bind=True, shared=False)
def bad(self, value, tag):
    return note(self, tag, value)


@app.task(name="read", shared=False)
def read(result, crawl_name):
    return crawler.crawl(crawl_name).body(result).decode()


@app.task(name="outcomes", shared=False)
def outcomes(results):
    return [result["outcome"] for result in results]


def handler(page):
    """On a page with a gate in its meta, it waits until the test opens that."""
    while (gate := page.meta.get("gate")) and not notes.blpop([gate], 1):
        pass
