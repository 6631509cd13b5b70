"""The pages that list what the code has: the reference, the settings and the crawl options."""

import json
import re
import runpy
from typing import get_args

import pytest
from pydantic import BaseModel

from hostwise._settings.crawl_options import CrawlOptions
from hostwise._settings.model import HostOverride, Settings
from tests.manual.pages import ROOT, table_rows

ROWS = [(row[0].strip("`"), row[1]) for row in table_rows("docs/reference/settings.md")]
# Defaults that the page can only describe.
DESCRIBED = {"redis", "broker", "http.user_agent", "http.ca_bundle", "robots.token", "storage.endpoint"}
DESCRIBED |= {"render.chromium", "stage.<stage>.concurrency", "stage.<stage>.partitions"}
PLACEHOLDERS = {"policy": "<stage>", "stage": "<stage>", "hosts": "<pattern>"}


def is_section(kind):
    return isinstance(kind, type) and issubclass(kind, BaseModel)


def keys_of(model, prefix=""):
    """Each key as the page writes it, with its model and field."""
    for name, field in model.model_fields.items():
        key, kind = prefix + (field.alias or name), field.annotation
        if model is Settings and isinstance(field.default, dict):
            key, kind = f"{key}.{PLACEHOLDERS.get(name, '<name>')}", get_args(kind)[1]
        if is_section(kind) and model is not HostOverride:
            yield from keys_of(kind, f"{key}.")
        else:
            yield key, (model, name)


KEYS = dict(keys_of(Settings))


@pytest.mark.parametrize(("page", "function"), [("reference/python", "reference"), ("keys", "keys")])
def test_the_generated_pages_are_current(page, function):
    text = runpy.run_path(ROOT / "docs/generate.py")[function]()
    assert (ROOT / f"docs/{page}.md").read_text() == text, "run `python docs/generate.py`"


def test_each_setting_has_one_row():
    assert sorted(key for key, _ in ROWS) == sorted(KEYS)


def test_the_defaults_are_the_models():
    assert [key for key, shown in ROWS if key not in DESCRIBED and not is_default(*KEYS[key], shown)] == []


def is_default(model, name, shown):
    field, shown = model.model_fields[name], shown.partition(";")[0].strip("`")
    if not shown:
        return field.is_required() or field.default in (None, "", {}) or is_section(field.annotation)
    value = json.loads(shown) if re.fullmatch(r"\[.*\]|true|false|\d+(\.\d+)?", shown) else shown
    return getattr(model.model_validate({name: value}), name) == field.default


@pytest.mark.parametrize("name", ["max_retries", "continue_on_failure"])
@pytest.mark.parametrize("stage", ["fetch", "links", "store", "render"])
def test_each_stages_own_policy_is_the_one_shown(stage, name):
    general, *exceptions = dict(ROWS)[f"policy.<stage>.{name}"].split("; ")
    shown = next((text.split()[0] for text in exceptions if f"`{stage}`" in text), general)
    assert json.loads(shown) == getattr(Settings().policy_of(stage), name)


def test_each_crawl_option_has_a_row():
    named = " ".join(" ".join(row) for row in table_rows("docs/reference/crawls.md")).replace("-", "_")
    assert [option for option in CrawlOptions.model_fields if not re.search(rf"[`_]{option}\b", named)] == []
