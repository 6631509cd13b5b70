"""Every example is well-formed, also one that no test can run."""

import json
import re
import shlex
import tomllib

import pytest
from typer.main import get_command

from hostwise._cli.main import cli
from hostwise._settings.model import Settings
from tests.manual.pages import PAGES, blocks


def every(*languages):
    return pytest.mark.parametrize("block", [block for page in PAGES for block in blocks(page, *languages)], ids=str)


@every("python")
def test_python_compiles(block):
    compile(block.text, str(block), "exec")


@every("toml")
def test_settings_are_valid(block):
    Settings.model_validate(tomllib.loads(block.text))


@every("json")
def test_json_parses(block):
    for document in re.split(r"\n(?=\{)", block.text):
        json.loads(document)


def commands():
    for block in (block for page in PAGES for block in blocks(page, "sh", "")):
        for found in re.finditer(
            r"^(?:\./bootstrap |docker compose exec \w+ )?hostwise (.*)", block.text, re.MULTILINE
        ):
            yield pytest.param(re.split(r" [>|&]", found[1])[0], id=str(block))


@pytest.mark.parametrize("line", list(commands()))
def test_commands_and_their_flags_exist(line):
    command, words = get_command(cli), shlex.split(line, comments=True)
    while hasattr(command, "commands"):
        command = command.commands[words.pop(0)]
    command.make_context("hostwise", words)
