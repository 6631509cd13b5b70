import sys

import pytest

from hostwise import Page, UsageError
from tests.web.pdfs import LOCKED, pdf, saying


def page_of(body, content_type="application/pdf"):
    return Page(url="http://a.test/file", headers={"Content-Type": content_type}, body=body)


@pytest.mark.parametrize("content_type", ["application/pdf", "application/octet-stream", "text/html"])
def test_a_pdf_is_read_whatever_its_server_calls_it(content_type):
    page = page_of(pdf(saying("Fares <b>"), saying("Ports")), content_type)
    assert (page.main_text, page.markdown, page.text_problem) == ("Fares <b>\n\nPorts", "Fares \\<b>\n\nPorts\n", None)


@pytest.mark.parametrize(
    ("body", "problem"),
    [
        (LOCKED, "it is encrypted"),
        (pdf(saying("a"))[:60], "it is damaged"),
        (b"", "damaged"),
        (pdf(b""), "may be a scan"),
    ],
    ids=["encrypted", "cut", "empty", "blank"],
)
def test_one_that_cannot_be_read_gives_no_text_and_a_reason(body, problem):
    page = page_of(body)
    assert (page.markdown, page.main_text) == ("", "")
    assert problem in page.text_problem


@pytest.mark.parametrize(
    ("limit", "value", "repeats", "problem"),
    [
        ("MOST_MEMORY", 128 * 2**20, 200_000, "more than 128 MiB to read"),
        ("MOST_CPU_SECONDS", 1, 800_000, "more than 1s"),
        ("MOST_TEXT", 100, 1, "MiB of text"),
    ],
)
def test_a_hostile_one_is_stopped_and_its_earlier_pages_are_kept(monkeypatch, limit, value, repeats, problem):
    monkeypatch.setattr(f"hostwise._web.pdf.{limit}", value)
    page = page_of(pdf(saying("first"), saying("x" * 90) * repeats))
    assert page.main_text == "first"
    assert problem in page.text_problem


def test_the_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "pypdfium2", None)
    with pytest.raises(UsageError, match=r"hostwise\[text\]"):
        _ = page_of(pdf(b"")).markdown
