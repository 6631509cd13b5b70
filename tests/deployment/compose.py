"""Reads compose/compose.yaml through Docker Compose itself, which needs no Docker engine for that."""

import json
import os
import subprocess

from tests.support.fleet import ROOT
from tests.support.programs import require_program

PASSWORDS = {"REDIS_PASSWORD": "r3d/is+secret=", "FLOWER_PASSWORD": "fl0wer-secret"}


def compose_config(*profiles, **variables):
    command = [require_program("docker-compose"), "-f", ROOT / "compose/compose.yaml", "--env-file", os.devnull]
    command += [*(f"--profile={profile}" for profile in profiles), "config", "--format", "json"]
    return subprocess.run(command, env=PASSWORDS | variables, capture_output=True, text=True, timeout=60)


def compose_services(*profiles, **variables):
    done = compose_config(*profiles, **variables)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout.replace("$$", "$"))["services"]  # `config` escapes what a container gets plain


def is_healthy(service, **options):
    kind, *command = service["healthcheck"]["test"]
    command = ["sh", "-c", *command] if kind == "CMD-SHELL" else command
    return subprocess.run(command, capture_output=True, timeout=120, **options).returncode == 0
