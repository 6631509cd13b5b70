"""The command, the settings file, the JSON API and hostwise_backoff of b8850f2, on a fleet."""

import base64
import contextlib
import json
import os
import socket
import subprocess
import sys
import time
from pathlib import Path

import requests
import small_site

from hostwise_backoff import HostBlocked, PoliteAdapter, SharedHosts

COMMAND = [sys.executable, "-m", "hostwise"]
os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(Path(__file__).parent), os.environ.get("PYTHONPATH")]))
session = requests.Session()
session.trust_env = False
# The upgrade step of format 3: the JSON API no longer answers without a password or a token.
session.headers["Authorization"] = f"Basic {base64.b64encode(b'admin:a-password').decode()}"


def start(stack, port, *command):
    process = stack.enter_context(subprocess.Popen([*command, "--port", str(port)], stdout=sys.stderr))
    stack.callback(process.terminate)
    for _ in range(900):
        with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return
        time.sleep(0.1)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def hostwise(*words, status=0):
    done = subprocess.run([*COMMAND, *words], capture_output=True, text=True)
    assert done.returncode == status, done.stderr
    return done.stdout


site, redis_port, flower_port = small_site.serve(), free_port(), free_port()
redis, flower = f"redis://127.0.0.1:{redis_port}/0", f"http://127.0.0.1:{flower_port}"
api = f"{flower}/api/hostwise"
Path("hostwise.toml").write_text(f"""
redis = "{redis}"
allow_private = ["127.0.0.1/32"]
politeness.delay = "10ms"
flower.auth = "admin:a-password"
flower.peer_token = "a-token"

[http]
user_agent = "OldBot/1.0"
adapter = "small_site:adapter"
""")

with contextlib.ExitStack() as stack:
    start(stack, redis_port, "redis-server", "--bind", "127.0.0.1", "--appendonly", "yes")
    start(stack, flower_port, *COMMAND, "flower")
    receipt = session.post(f"{api}/crawls/old/enqueue", json={"urls": [{"url": f"{site}/", "meta": {"n": 1}}]}).json()
    assert (receipt["accepted"], receipt["rejected"]) == (1, [])
    message = {"crawl": "old", "urls": [f"{site}/extra"]}
    assert session.post(f"{api}/peer", json=message, headers={"Authorization": "Bearer a-token"}).json()["accepted"]

    hostwise("crawl", "--name", "old", "--depth", "1", "--max-wait", "1m", "--set", "log.level=warning")
    rows = {row["url"]: row for row in map(json.loads, Path("out/results.jsonl").read_text().splitlines())}
    assert (len(rows), rows[f"{site}/"]["meta"], small_site.agents) == (6, {"n": 1}, {"OldBot/1.0"})
    assert hostwise("cat", f"{site}/old") == "new"
    assert json.loads(hostwise("status", "--json"))["outcomes"]["fetched"] == 3
    hostwise("why", "ftp://a.test/", status=2)

    assert session.get(f"{api}/crawls/old").json()["state"] == "finished"
    assert session.get(f"{api}/crawls/old/why", params={"url": f"{site}/gone"}).json()["state"] == "dead"
    assert session.post(f"{api}/dead/retry", json={"urls": [f"{site}/gone"]}).json()["queued"] == 1
    assert session.post(f"{api}/crawls/old/cancel").json()["state"] == "finished"
    metrics = session.get(f"{flower}/metrics").text
    assert all(line in metrics for line in ("hostwise_pages_total 3", 'hostwise_crawls{state="finished"} 1')), metrics
    assert all(session.get(f"{flower}/{page}").ok for page in ("crawls", "hosts?search=127", "failures", "tasks"))

    polite = requests.Session()
    polite.trust_env = False
    polite.mount("http://", PoliteAdapter(SharedHosts(redis)))
    assert polite.get(f"{site}/new").text == "new"
    session.post(f"{api}/hosts/block", json={"host": "127.0.0.1", "duration": "1h"}).raise_for_status()
    try:
        polite.get(f"{site}/new")
    except HostBlocked:
        print("ok")
