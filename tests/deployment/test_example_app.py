"""docs/example_app, run by the commands of its README."""

import shutil
import sys

import requests

from tests.support.fleet import ENVIRONMENT, HOSTWISE, QUICK, ROOT, write_settings
from tests.support.processes import eventually, free_port, is_listening, running
from tests.support.web import Reply, redirect


def test_a_request_submits_a_url_and_the_apps_own_task_stores_the_title(redis, site, tmp_path):
    folder, port = shutil.copytree(ROOT / "docs/example_app", tmp_path / "app"), free_port()
    write_settings(folder, QUICK)
    latin = Reply(body="<title> Café </title>".encode("latin-1"), headers={"Content-Type": "text/html; charset=latin1"})
    web = site({"/old": redirect("/new"), "/new": latin, "/gone": Reply(404)})
    options = {"cwd": folder, "env": ENVIRONMENT | {"REDIS_URL": redis.url}}
    flask = [sys.executable, "-m", "flask", "--app", "bookmarks:web", "run", "--port", port]
    with running([*HOSTWISE, "worker", "-A", "bookmarks"], **options), running(flask, **options):
        eventually(lambda: is_listening(port), timeout=90)
        api = f"http://127.0.0.1:{port}/bookmarks"
        for url in (web.url("/old"), web.url("/gone"), "not a url", web.url("/new")):
            assert requests.post(api, {"url": url}).status_code == 202
        eventually(lambda: all(row["title"] or row["problem"] for row in requests.get(api).json()), timeout=90)
        stored = [row["title"] or row["problem"].partition(":")[0] for row in requests.get(api).json()]
    assert stored == ["Café", "dead", "refused", "Café"]
