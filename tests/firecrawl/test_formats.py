"""Options and conversion, without a service."""

import json

import pytest

from hostwise import HostwiseError
from hostwise._firecrawl.backend import Backend
from hostwise._firecrawl.converter import Converter
from hostwise._firecrawl.formats import convert
from hostwise._firecrawl.options import CrawlCall, ScrapeCall, ScrapeOptions, parse
from hostwise._firecrawl.problem import Problem
from hostwise._settings.values import linear_search

URL = "http://a.test/dir/page"
FRAMED = """<header>Logo</header><nav>Menu</nav><article><header>Title</header><p>Body <b class=ad>Buy</b></article>
<aside>Aside</aside><footer>Imprint</footer><style>p {}</style>"""


def formats(body, content_type="text/html", **options):
    return convert(URL, content_type, body.encode(), ScrapeOptions.model_validate(options)).formats


def parsed(kind, **fields):
    return parse(kind, json.dumps({"url": URL, **fields}).encode())


@pytest.mark.parametrize(
    ("html", "options", "words"),
    [
        (FRAMED, {}, "Title Body **Buy**"),
        (FRAMED, {"onlyMainContent": False}, "Logo Menu Title Body **Buy** Aside Imprint"),
        (FRAMED, {"excludeTags": [".ad", "b", "article > header", "body"]}, "Body"),
        (FRAMED, {"includeTags": ["footer", "nav", "p", "p b", "article p"]}, "Menu Body **Buy** Imprint"),
        (FRAMED, {"includeTags": ["table"]}, ""),
        ("<nav>Contents</nav>", {}, "Contents"),
        ("<p>Beside<main></main>", {}, "Beside"),
        ("<form><p>Wrapped</form>", {}, "Wrapped"),
        ("<frameset></frameset>", {}, ""),
        ("", {}, ""),
        ("<base href=/top/><a href=x>X</a>", {}, "[X](http://a.test/top/x)"),
    ],
)
def test_the_content_that_is_kept(html, options, words):
    assert formats(html, **options)["markdown"].split() == words.split()


def test_inline_images_go_unless_they_are_wanted():
    html = '<p>Tea <img alt=cup src="data:image/png;base64,AAAA">'
    assert "AAAA" not in str(formats(html, formats=["markdown", "html"]))
    assert "AAAA" in formats(html, removeBase64Images=False)["markdown"]


def test_links_are_absolute_and_only_those_of_the_web():
    html = '<a href=a#1></a><a href=a#2></a><a href="mailto:a@b.test"></a><a href="http://["></a><area href=//b.test>'
    assert formats(html, formats=["links"]) == {"links": ["http://a.test/dir/a", "http://b.test/"]}


def test_other_files_stay_as_they_are():
    assert formats('{"a": "<b>"}', "application/json") == {"markdown": '{"a": "<b>"}'}
    assert formats("%PDF", "application/pdf", parsers=[]) == {"markdown": "JVBERg=="}
    assert formats("GIF89a", "image/gif", formats=["markdown", "html"]) == {"markdown": ""}


@pytest.mark.parametrize(
    ("kind", "fields", "words"),
    [
        (ScrapeCall, {"mobile": True}, "mobile is not supported"),
        (ScrapeCall, {"fromALaterRelease": 1}, "fromALaterRelease is not supported"),
        (ScrapeCall, {"formats": ["summary"]}, "formats: 'summary' is not supported"),
        (ScrapeCall, {"formats": [{"type": "screenshot", "quality": 5}]}, "formats.quality is not supported"),
        (ScrapeCall, {"actions": [{"type": "executeJavascript"}]}, "'executeJavascript' is not supported"),
        (ScrapeCall, {"actions": [{"type": "scroll"}, {"type": "wait", "selector": "p"}]}, "selector is not supported"),
        (ScrapeCall, {"actions": [{"type": "click", "selector": one} for one in "ab"]}, "more than one selector"),
        (ScrapeCall, {"actions": [{"type": "click"}]}, "a click needs a selector"),
        (ScrapeCall, {"headers": {"host": "a-secret"}}, "setting host is not supported"),
        (ScrapeCall, {"headers": {"X-Key": ["a-secret"]}}, "headers.X-Key: "),
        (ScrapeCall, {"includeTags": ["p["]}, "not a CSS selector"),
        (ScrapeCall, {"timeout": -1}, "timeout: "),
        (ScrapeCall, {"url": "\ud800"}, "Invalid JSON"),
        (CrawlCall, {"scrapeOptions": {"proxy": "enhanced"}}, "scrapeOptions.proxy: 'enhanced' is not supported"),
        (CrawlCall, {"includePaths": ["(.{99}){99}"]}, "repeats"),
        (CrawlCall, {"excludePaths": ["a{99}{99}"]}, "repeats"),
    ],
)
def test_a_refusal_names_the_option_and_quotes_no_secret(kind, fields, words):
    with pytest.raises(Problem, match=words) as caught:
        parsed(kind, **fields)
    assert (caught.value.status, "a-secret" in str(caught.value)) == (400, False)


def test_blanks_ask_for_nothing():
    blanks = {"prompt": "", "delay": 0, "webhook": None, "limit": None, "includePaths": [""], "ignoreRobotsTxt": False}
    assert parsed(CrawlCall, **blanks).link_options() == parsed(CrawlCall).link_options()


def test_a_pattern_that_would_backtrack_for_ever_does_not():
    (pattern,) = parsed(CrawlCall, includePaths=[r"^/(a+)+\d{0,4}$"]).include_paths
    assert [linear_search(pattern)("/" + "a" * 2000 + end) for end in ("!", "1")] == [False, True]


def test_without_a_browser_what_needs_one_is_refused():
    backend = Backend(crawler=None, has_browser=lambda: False)
    assert backend.render_options(parsed(ScrapeCall), otherwise="auto") == {"render": "never"}
    with pytest.raises(Problem, match="no worker has a browser"):
        backend.render_options(parsed(ScrapeCall, formats=["screenshot"]))


def test_a_page_that_takes_too_long_costs_only_itself():
    converter = Converter(cpu_limit=0.3)
    with pytest.raises(HostwiseError, match=r"more than 0\.3 s"):
        converter.convert(URL, "text/html", b"<div>" * 1_000_000, ScrapeOptions())
    assert converter.convert(URL, "text/html", b"<p>next", ScrapeOptions()).formats["markdown"].strip() == "next"
