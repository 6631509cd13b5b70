import json

import pytest

from hostwise._core.frontier.listed import listed_entries
from hostwise._model.receipt import Rejection

A = "https://example.org/a"
SECRET = {"Authorization": "Bearer hunter2"}


@pytest.fixture
def entry_of(saved):
    def entry_of(line):
        line = line if isinstance(line, str) else json.dumps({"url": A, **line})
        (entry,) = listed_entries(saved(line), column=None, priority=1, meta={"run": 1})
        return entry

    return entry_of


def test_a_line_can_say_all_that_a_request_can(entry_of):
    line = {"method": "post", "json": {"q": 1}, "headers": SECRET, "params": {"p": 2}, "label": "search", "key": "k"}
    entry = entry_of({**line, "priority": 5, "not_before": "2030-01-01T00:00:00Z", "meta": {"a": 1}, "note": "x"})
    assert (entry.method, entry.url, entry.body, entry.headers) == ("POST", f"{A}?p=2", b'{"q": 1}', SECRET)
    assert (entry.label, entry.key, entry.priority, entry.not_before) == ("search", "k", 5, 1893456000)
    assert json.loads(entry.meta) == {"run": 1, "a": 1, "note": "x"}


@pytest.mark.parametrize(
    ("line", "method", "label"),
    [
        ({"method": "POST", "data": {"a": 1}, "priority": None}, "POST", None),
        ({"method": " put ", "json": [1]}, "PUT", None),
        ({"method": "DELETE", "headers": {}}, "DELETE", None),
        ({"headers": {}, "label": "detail"}, "GET", "detail"),
    ],
)
def test_a_body_or_headers_make_a_line_a_request(entry_of, line, method, label):
    entry = entry_of(line)
    assert (entry.method, entry.label, entry.meta) == (method, label, '{"run":1}')


@pytest.mark.parametrize(
    "line",
    [
        {"label": "spam", "key": 7, "priority": "high", "meta": {"a": 1}, "not_before": "May"},
        {"method": "survey", "data": {"a": 1}, "params": [1], "json": True},
        {"method": "GET", "data": "2024-01-01"},
        {"method": "DELETE", "status": 204},
        {"headers": ["Welcome", "About us"]},
    ],
)
def test_an_ordinary_line_keeps_every_key_as_meta(entry_of, line):
    entry = entry_of(line)
    assert (entry.method, entry.body, entry.label, entry.key, entry.priority) == ("GET", None, None, None, 1)
    assert json.loads(entry.meta) == {"run": 1, **line}


@pytest.mark.parametrize(
    ("line", "note"),
    [
        ({"method": "POST"}, "GET is sent"),
        ({"headers": SECRET}, "are sent"),
        ({"json": {"q": 1}}, "no body is sent"),
        ({"method": None, "json": {"q": 1}}, "no body is sent"),
        ({"method": "SEND", "data": "q=1"}, "no body is sent"),
    ],
)
def test_a_line_that_could_be_meant_the_other_way_is_mentioned(entry_of, caplog, line, note):
    entry_of(line)
    assert note in caplog.text
    assert "hunter2" not in caplog.text


@pytest.mark.parametrize(
    "line",
    [
        {"headers": SECRET, "url": "nowhere"},
        {"headers": SECRET, "priority": "high"},
        {"headers": {"X": "hunter2\n"}},
        {"method": "POST", "headers": "X: hunter2"},
        {"headers": SECRET, "url": None},
        json.dumps({"url": A, "headers": SECRET})[:-1],
        str({"url": A, "headers": SECRET}),
        json.dumps({"headers": SECRET, "url": A + "a" * 200_000}),
    ],
    ids=lambda line: str(line)[:30],
)
def test_a_bad_request_is_rejected_without_its_headers(entry_of, line):
    rejection = entry_of(line)
    assert isinstance(rejection, Rejection)
    assert rejection.reason.startswith("line 1: ")
    assert "hunter2" not in str(rejection)


@pytest.mark.parametrize("method", ["PSOT", "post.", "ＰＯＳＴ"])
def test_a_mistyped_method_with_a_body_is_rejected_and_not_fetched_as_a_get(entry_of, method):
    rejection = entry_of({"method": method, "data": "password=hunter2"})
    assert "is it POST?" in rejection.reason
    assert "hunter2" not in repr(rejection)
