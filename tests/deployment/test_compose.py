"""Runs the services' own commands and health checks, with only addresses, ports and paths changed."""

import contextlib
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import requests
from prometheus_client.parser import text_string_to_metric_families

from hostwise import Crawler
from hostwise._settings.sources import load_settings
from hostwise._worker.embedded import find_server
from tests.deployment.compose import PASSWORDS, compose_config, compose_services, is_healthy
from tests.support.fleet import ROOT, finish, hostwise
from tests.support.processes import eventually, free_port, is_listening, running
from tests.support.programs import require_program


@pytest.mark.parametrize("name", PASSWORDS)
def test_nothing_starts_without_a_password(name):
    done = compose_config(**{name: ""})
    assert done.returncode != 0
    assert f"set {name}" in done.stderr


def test_rabbitmq_does_not_start_without_a_password():
    service = compose_services("rabbitmq")["rabbitmq"]
    command = [shutil.which(service["command"][0]), *service["command"][1:]]
    done = subprocess.run(command, env={**service["environment"], "PATH": os.devnull}, capture_output=True, text=True)
    assert done.returncode != 0
    assert "set RABBITMQ_PASSWORD" in done.stderr


def test_only_flower_is_published_and_only_on_loopback():
    services = compose_services("rabbitmq", WORKERS="7")
    published = [(name, port["host_ip"]) for name, service in services.items() for port in service.get("ports", ())]
    assert published == [("flower", "127.0.0.1")]
    assert services["worker"]["deploy"]["replicas"] == 7
    assert compose_services().keys() == {"redis", "worker", "flower"}
    assert "ports" not in compose_services("browser")["render"]


def on_this_machine(service, folder, ports):
    text = re.sub(r"(?<=@)redis(?=:)|0\.0\.0\.0", "127.0.0.1", json.dumps(service))
    text = re.sub(r"\b(6379|5555)\b", lambda found: str(ports[found[0]]), text)
    service = json.loads(text.replace('"/data"', json.dumps(str(folder))))
    folder.mkdir(exist_ok=True)
    programs = [Path(sys.executable).parent, Path(find_server()).resolve().parent, os.environ["PATH"]]
    environment = {"PATH": os.pathsep.join(map(str, programs)), **service["environment"]}
    return service, {"env": environment, "cwd": ROOT / "compose/app"}


def demand(flower, auth):
    """The figure that compose/keda.yaml scales on."""
    name, stage = re.search(r'query: max\((\w+)\{stage="(\w+)"\}\)', (ROOT / "compose/keda.yaml").read_text()).groups()
    families = text_string_to_metric_families(requests.get(f"{flower}/metrics", auth=auth, timeout=30).text)
    [value] = [s.value for family in families for s in family.samples if (s.name, s.labels) == (name, {"stage": stage})]
    return value


def test_the_pods_that_keda_scales_write_to_a_volume_that_outlives_them(monkeypatch):
    text = (ROOT / "compose/keda.yaml").read_text()
    for name, value in re.findall(r'name: (HOSTWISE_\w+), value: "(.*)"', text):
        monkeypatch.setenv(name, value)
    settings = load_settings(None, {})
    assert settings.storage.shared
    assert f"mountPath: {settings.out}}}" in text
    assert "accessModes: [ReadWriteMany]" in text
    assert int(re.search(r"terminationGracePeriodSeconds: (\d+)", text)[1]) > settings.http.deadline


def test_the_services_crawl_together_and_demand_shows_with_no_worker(tmp_path, site):
    require_program("redis-cli", str(Path(find_server()).resolve().parent))
    ports, services = {"6379": free_port(), "5555": free_port()}, compose_services()
    redis, in_redis = on_this_machine(services["redis"], tmp_path / "state", ports)
    worker, in_worker = on_this_machine(services["worker"], tmp_path / "output", ports)
    flower, in_flower = on_this_machine(services["flower"], tmp_path / "output", ports)
    in_worker["env"]["HOSTWISE_ALLOW_PRIVATE"] = "127.0.0.0/8"
    address, login = f"http://127.0.0.1:{ports['5555']}", ("admin", PASSWORDS["FLOWER_PASSWORD"])
    webs = [site(), site(), site()]

    with contextlib.ExitStack() as stack:
        assert not is_healthy(redis, **in_redis)
        stack.enter_context(running(redis["command"], **in_redis))
        eventually(lambda: is_healthy(redis, **in_redis))
        assert not is_healthy(redis, env=in_redis["env"] | {"REDISCLI_AUTH": "wrong"})

        assert not is_healthy(flower, **in_flower)
        stack.enter_context(running(flower["command"], **in_flower))
        assert not is_healthy(worker, **in_worker)
        eventually(lambda: is_listening(ports["5555"]), timeout=90)
        assert is_healthy(flower, **in_flower)
        assert requests.get(f"{address}/crawls", timeout=30).status_code == 401

        crawl = stack.enter_context(Crawler(worker["environment"]["HOSTWISE_REDIS"])).crawl()
        crawl.enqueue(web.url() for web in webs)
        eventually(lambda: demand(address, login) == 3, step=0.3)
        process = stack.enter_context(running(worker["command"], **in_worker))
        assert [result.outcome for result in finish(crawl).values()] == ["fetched"] * 3
        eventually(lambda: demand(address, login) == 0, step=0.3)
        assert is_healthy(worker, **in_worker)
        assert {line.split()[0] for line in hostwise("doctor", **in_worker).stdout.splitlines()} == {"ok"}
        process.terminate()
        assert process.wait(60) == 0
    assert list((tmp_path / "output/warc").glob("*.warc.gz"))
    assert list((tmp_path / "state").glob("appendonly*"))
