"""A user's Celery app, with settings as far from ours as it can have."""

import os
from pathlib import Path

from celery import Celery, shared_task

import hostwise

app = Celery("proj", broker=os.environ["PROJ_BROKER"], backend=os.environ["PROJ_REDIS"])
crawler = hostwise.install(
    app,
    redis=os.environ["PROJ_REDIS"],
    allow_private=True,
    http={"user_agent": "ProjBot"},
    politeness={"delay": 0},
    handlers={"pass_on": f"{__name__}:pass_on"},
)
# After `install`, as `config_from_object` often is.
app.conf.update(
    task_serializer="pickle",
    result_serializer="pickle",
    accept_content=["pickle"],
    event_serializer="json",
    task_routes={"*.note": {"queue": "notes"}},
    task_default_queue="proj",
    task_default_priority=5,
    task_acks_late=True,
    task_time_limit=20,
    task_annotations={"hostwise.fetch": {"rate_limit": "1/h"}},
    control_exchange="proj",
    broker_transport_options={"global_keyprefix": "proj:", "priority_steps": list(range(10)), "sep": ":"},
)


@shared_task(bind=True)
def note(self, what):
    with Path("notes").open("a") as file:
        print(self.request.delivery_info["routing_key"], what["url"] if isinstance(what, dict) else what, file=file)


def pass_on(page):
    note.delay(f"handled:{page.url}")
