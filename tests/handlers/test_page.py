"""A page that a user builds, and the kinds of handler that can be called with it."""

import asyncio
import dataclasses
import functools
import json
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import ClassVar

import pydantic
import pytest
from celery import Celery

from hostwise import Page, Request, UsageError
from hostwise._core.page import Rendered
from hostwise._handlers.calling import Handler
from hostwise._handlers.item_encoding import encode_item
from hostwise._handlers.runner import Postponed

URL = "http://shop.test/list/1"
MANUAL_PAGE = Path("/usr/share/doc/python3/html/library/bisect.html")


def test_headers_ignore_case_and_decide_the_text():
    page = Page(url=URL, headers={"Content-Type": "text/html; charset=cp1251"}, body="<h1>привет".encode("cp1251"))
    assert page.headers["content-TYPE"].startswith("text/html")
    assert [node.text() for node in page.css("h1")] == ["привет"]
    assert page.css("h2") == []
    assert (page.status, page.method, page.label) == (200, "GET", None)
    assert dataclasses.replace(page, body='\ufeff{"é": [1]}').json() == {"é": [1]}


@pytest.mark.parametrize("body", ["<p>é".encode(codec) for codec in ("utf-8", "utf-8-sig", "utf-16")])
def test_selectors_read_what_text_does(body):
    page = Page(url=URL, body=body)
    assert page.css("body")[0].text() == page.extract({"p": "p::text"})["p"] == "é"


def test_extract_gives_the_first_match_or_all_of_them():
    body = "<h1>Шапка</h1><h1>b</h1><img src=/1.png><img src=/2.png><meta itemprop=brand content='A&amp;B'>"
    page = Page(url=URL, headers={"Content-Type": "text/html; charset=cp1251"}, body=body.encode("cp1251"))
    fields = {"name": "h1::text", "images": ["img::attr(src)"], "brand": "//meta[@itemprop='brand']/@content"}
    assert page.extract(fields) == {"name": "Шапка", "images": ["/1.png", "/2.png"], "brand": "A&B"}
    assert Page(url=URL).extract(fields) == {"name": None, "images": [], "brand": None}


def test_selectors_see_a_shadow_root_as_it_is_shown():
    body = "<x-a><template shadowRootMode=open><h1><slot name=t></slot></h1></template><b slot=t>é</b><b>no</b></x-a>"
    page = Page(url=URL, body=body)
    assert [node.text() for node in page.css("x-a > h1 > b")] == page.extract({"all": ["b::text"]})["all"] == ["é"]


@pytest.mark.parametrize(
    ("method", "argument", "message"),
    [
        ("extract", {"n": "count(//a)"}, "cannot read 'n' with 'count.*use parsel"),
        ("extract", {"n": ["a::text", "b::text"]}, "a list of one selector"),
        ("extract", {"n": {"m": "a::text"}}, "takes names with selectors"),
        ("extract", "a::text", "takes names with selectors"),
        *(("css", selector, "use page.extract") for selector in ("a::text", "a::attr(href)", "//a")),
        ("css", "a[", "is not a CSS selector$"),
    ],
)
def test_a_selector_that_cannot_work_says_what_would(method, argument, message):
    with pytest.raises(UsageError, match=message):
        getattr(Page(url=URL, body="<a>"), method)(argument)


def test_a_rendered_page_is_read_from_the_browsers_document_and_keeps_the_servers_body():
    page = Page(url=URL, body="[1]", _rendered=Rendered(lambda: b"<h1>built</h1>", lambda: b"png"))
    assert (page.rendered, page.css("h1")[0].text(), page.markdown, page.screenshot) == (
        True,
        "built",
        "# built\n",
        b"png",
    )
    assert (page.body, page.json()) == (b"[1]", [1])
    assert (Page(url=URL).rendered, Page(url=URL).screenshot) == (False, None)


def test_enqueue_checks_and_records_what_it_is_given():
    page = Page(url=URL)
    post = Request("/search", method="POST", json={"q": 1}, params={"page": 2}, label="found", meta={"own": 1})
    receipt = page.enqueue(["2", post, "2#top", "mailto:a@shop.test"], meta={"common": 1})
    page.enqueue(Request("../", priority=3))
    assert (receipt.accepted, receipt.duplicates, len(receipt.rejected)) == (2, 1, 1)
    assert page.enqueued == [
        Request("http://shop.test/list/2", meta={"common": 1}),
        dataclasses.replace(post, url="http://shop.test/search?page=2", params=None, meta={"common": 1, "own": 1}),
        Request("http://shop.test/", priority=3),
    ]


def test_a_body_is_read_once_and_only_if_it_is_wanted():
    reads = []
    page = Page(url=URL, body=lambda: reads.append(1) or b"text")
    assert (repr(page).count(URL), reads) == (1, [])
    assert (page.body, page.text, reads) == (b"text", "text", [1])


def test_markdown_and_main_text_of_a_real_page():
    page = Page(url="http://docs.test/library/bisect.html", body=MANUAL_PAGE.read_bytes())
    assert page.markdown.startswith("# [`bisect`](http://docs.test/library/bisect.html#module-bisect")
    assert "def index(a, x):" in page.markdown
    assert "maintaining a list in sorted order" in page.main_text
    assert "Report a Bug" in page.text
    assert "Report a Bug" not in page.markdown + page.main_text


@pytest.mark.parametrize(
    ("content_type", "body", "expected"),
    [
        ("text/html", "<form><p>all of it</form>", "all of it\n"),
        ("text/plain", "a <b>", "a <b>"),
        ("image/png", "x", ""),
        ("text/html", bytes(range(256)) * 4, ""),
        ("text/html", "10<sup>6</sup> litres", "10^6 litres\n"),
        ("text/html", "<body style=display:none><div hidden id=S:0>streamed</div>", "streamed\n"),
        ("text/html", "<div id=app></div><noscript>Turn scripts on</noscript>", ""),
        ("text/html", f"<div id=app></div><noscript><p>{'post' * 60}</noscript>", f"{'post' * 60}\n"),
        (
            "application/xhtml+xml",
            '<html><head><script src="a/b.js"/></head><body><p>after</p></body></html>',
            "after\n",
        ),
    ],
)
def test_markdown_of_odd_pages(content_type, body, expected):
    assert Page(url=URL, headers={"content-type": content_type}, body=body).markdown == expected


@pytest.mark.parametrize(("library", "attribute"), [("html_to_markdown", "markdown"), ("trafilatura", "main_text")])
def test_a_missing_extra_is_named(monkeypatch, library, attribute):
    monkeypatch.setitem(sys.modules, library, None)
    with pytest.raises(UsageError, match=r"pip install 'hostwise\[text\]'"):
        getattr(Page(url=URL, body="<p>a"), attribute)


class Model(pydantic.BaseModel):
    at: datetime


@dataclasses.dataclass
class Record:
    inner: Model


def test_items_of_each_kind_become_json_objects():
    model = Model(at=datetime(2030, 1, 1, tzinfo=UTC))
    assert json.loads(bytes(encode_item(model))) == {"at": "2030-01-01T00:00:00Z"}
    assert json.loads(bytes(encode_item(Record(model)))) == {"inner": {"at": "2030-01-01T00:00:00Z"}}
    with pytest.raises(TypeError, match="Requests, not str"):
        encode_item("/next")
    with pytest.raises(TypeError, match="cannot hold a LexborNode"):
        encode_item({"node": Page(url=URL, body="<p>").css("p")[0]})


def generator(page, options):
    yield options


async def async_generator(page, options):
    await asyncio.sleep(0)
    yield options


async def coroutine(page, options):
    page.enqueue("/seen")
    return options


def returns(page):
    page.enqueue("/seen")
    return ({"ignored": n} for n in range(2))


@functools.wraps(generator)
def decorated(*arguments, **keywords):
    return generator(*arguments, **keywords)


class CallableObject:
    def __call__(self, page, options):
        yield options


callable_object, bound = CallableObject(), functools.partial(generator)


def load(name):
    return Handler("mine", f"{__name__}:{name}", {"a": 1})


def yielded_by(handler, page=None, postponements=0):
    values = []
    handler.call(page or Page(url=URL), postponements, values.append)
    return values


@pytest.mark.parametrize("name", ["generator", "async_generator", "decorated", "callable_object", "bound"])
def test_what_is_yielded_is_taken(name):
    handler = load(name)
    assert yielded_by(handler) == [{"a": 1}]
    handler.close()


@pytest.mark.parametrize("name", ["coroutine", "returns"])
def test_what_is_returned_is_ignored(name):
    handler, page = load(name), Page(url=URL)
    assert yielded_by(handler, page) == []
    assert page.enqueued == [Request("http://shop.test/seen")]
    handler.close()


def test_a_generator_that_is_returned_and_so_never_run_draws_one_warning(caplog):
    handler = load("returns")
    yielded_by(handler)
    yielded_by(handler)
    assert ["returned a generator" in message for message in caplog.messages] == [True]


class Connected:
    events: ClassVar = []

    def __init__(self, options):
        self.events.append(options)

    async def __aenter__(self):
        self.events.append("open")
        if self.events.count("open") == 1:
            raise ConnectionError
        self.loop = asyncio.get_running_loop()

    async def __aexit__(self, *error):
        self.events.append("close")

    async def __call__(self, page):
        yield self.loop is asyncio.get_running_loop()


def test_a_resource_is_opened_at_the_first_page_until_that_works_and_is_closed_once():
    handler = load("Connected")
    assert Connected.events == []
    with pytest.raises(ConnectionError):
        yielded_by(handler)
    assert yielded_by(handler) + yielded_by(handler) == [True, True]
    handler.close()
    assert Connected.events == [{"a": 1}, "open", {"a": 1}, "open", "close"]


app = Celery("users", set_as_current=False)


@app.task(autoretry_for=[KeyError], retry_backoff=10, retry_jitter=False, max_retries=3, shared=False)
def backs_off(page):
    raise KeyError


@app.task(bind=True, shared=False, on_retry=lambda *arguments: arguments[-3][0].meta.update(hook="ran"))
def asks(task, page):
    return task.retry(**page.meta)


@app.task(shared=False)
def yielding_task(page):
    yield {}


def wait_of(name, page=None, postponements=0):
    with pytest.raises(Postponed) as raised:
        yielded_by(load(name), page, postponements)
    return raised.value.seconds


def test_a_celery_task_keeps_its_backoff_its_limit_and_its_hooks():
    assert [wait_of("backs_off", postponements=count) for count in range(3)] == [10, 20, 40]
    with pytest.raises(KeyError):
        yielded_by(load("backs_off"), postponements=3)

    page = Page(url=URL, meta={"countdown": 7})
    assert wait_of("asks", page) == 7
    assert page.meta["hook"] == "ran"
    assert wait_of("asks", Page(url=URL, meta={"countdown": 8, "throw": False})) == 8
    assert 3000 < wait_of("asks", Page(url=URL, meta={"eta": datetime.now(UTC) + timedelta(hours=1)})) <= 3600


def takes_nothing():
    pass


@pytest.mark.parametrize(("name", "message"), [("takes_nothing", "must take"), ("yielding_task", "a plain function")])
def test_a_handler_that_cannot_work_is_refused(name, message):
    with pytest.raises(UsageError, match=f"handlers.mine: .*{message}"):
        load(name)
