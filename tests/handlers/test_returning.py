"""A handler that returns what it should yield is told so."""

import dataclasses

import pydantic
import pytest
from celery import Celery

from hostwise import Page, Request
from hostwise._handlers.calling import Handler
from tests.support.fleet import hostwise

app = Celery(set_as_current=False)


@dataclasses.dataclass
class Product:
    name: str


class Model(pydantic.BaseModel):
    name: str


def function(page, options):
    return options["value"]


async def coroutine(page, options):
    return options["value"]


def generator(page, options):
    yield {"kept": True}
    return options["value"]


@app.task
def task(page, options):
    return options["value"]


class Resource:
    def __init__(self, options):
        self.value = options["value"]

    def __enter__(self):
        pass

    def __exit__(self, *error):
        pass

    def __call__(self, page):
        return self.value


KINDS = ["function", "coroutine", "generator", "task", "Resource"]


def warnings_of(kind, value, caplog):
    caplog.clear()
    handler = Handler("shop", f"{__name__}:{kind}", {"value": value})
    for _ in range(2):
        handler.call(Page(url="http://shop.test/"), 0, lambda value: None)
    handler.close()
    return [record.message for record in caplog.records if record.name == "hostwise"]


@pytest.mark.parametrize("kind", KINDS)
def test_returned_items_and_requests_draw_one_warning(kind, caplog):
    item = {"name": "tea"}
    for value in (item, [item], (item,), map(dict, [item]), Product("tea"), Model(name="tea"), Request("/next")):
        [warning] = warnings_of(kind, value, caplog)
        assert warning.startswith(f"handler shop returned a {type(value).__name__}, which is not stored")
        assert "tea" not in warning


@pytest.mark.parametrize("kind", KINDS)
def test_what_holds_no_item_draws_none(kind, caplog):
    for value in (None, True, 3, "done", [], {}, app.AsyncResult("sent")):
        assert warnings_of(kind, value, caplog) == []


def test_crawl_shows_the_warning_once(tmp_path, site):
    (tmp_path / "mine.py").write_text("def shop(page):\n    return [{'url': page.url}]\n")
    flags = ["--allow-private", "--delay", "0", "--set", "handlers.shop=mine:shop"]
    command = ["crawl", *site().urls(3), *flags]
    assert hostwise(*command, cwd=tmp_path).stderr.count("warning: handler shop returned a list") == 1
    assert "returned" not in hostwise(*command, cwd=tmp_path).stderr
