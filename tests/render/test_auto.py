"""`--render auto`. tests/bench/render_auto.py sets it beside `always` on a larger web."""

import pytest

from hostwise._render import lessons
from hostwise._render.comparing import gain, kind_of
from hostwise._render.lessons import Choice, Lessons
from tests.render.mixed_web import host
from tests.render.pages import crawled, seen, why


def test_it_finds_what_scripts_add_and_renders_few_static_pages(fleet, site):
    sizes = {"no scripts": 10, "analytics": 30, "banner": 30, "app": 3, "articles and an app": 15}
    webs, hidden, static = zip(*(host(site, kind, pages) for kind, pages in sizes.items()), strict=True)
    hidden, static = set().union(*hidden), set().union(*static)
    crawl = crawled(fleet, [web.url() for web in webs], render="auto", depth=2)

    items = seen(crawl)
    assert len(hidden) == 6
    assert items.keys() >= hidden | static
    assert 0 < sum(items[url]["rendered"] for url in static) <= len(static) / 10
    assert "It was not rendered: it has no scripts." in why(crawl, webs[0].url("/0"))
    reasons = "".join(why(crawl, url) for url in webs[1].urls(30))
    assert reasons.count("It was rendered: it is one of the first of its kind") == 2
    assert "It was not rendered: pages like it on this host showed nothing more" in reasons
    assert "The browser added 1 link and 1 word." in why(crawl, webs[3].url("/2"))

    # The lesson is the fleet's, and outlives the crawl.
    again = crawled(fleet, [webs[1].url("/0")], render="auto")
    assert not seen(again)[webs[1].url("/0")]["rendered"]


def test_a_check_that_finds_more_brings_back_the_pages_that_were_left_plain(fleet, site):
    web, hidden, _ = host(site, "starts late", 30)
    crawled(fleet, web.urls(2), render="auto")
    crawl = crawled(fleet, web.urls(30)[4:], render="auto", depth=1)  # 25 are left plain, and the last is the check
    assert seen(crawl).keys() >= hidden


@pytest.fixture
def visit(fleet, request):
    """Takes a page through the lessons, and returns the choice."""
    lessons = Lessons(fleet.state.database)

    def one(number, *, helps=False, addition="", kind="kind", finishes=True):
        sample = lessons.sample(f"{request.node.name}.test", kind, "crawl", b"%012d" % number)
        choice = lessons.choose(sample, 60)
        if finishes and choice not in (Choice.PLAIN, Choice.WAIT):
            lessons.learn(sample, has_helped=helps, addition=addition)
            lessons.release(sample)
        return choice

    return one


def test_a_lesson_is_checked_now_and_then_and_can_change_both_ways(visit):
    assert [visit(n) for n in range(27)] == [Choice.PROBE] * 2 + [Choice.PLAIN] * 25
    assert visit(27, helps=True) is Choice.CHECK
    assert [visit(n) for n in range(28, 49)] == [Choice.NEEDED] * 20 + [Choice.PLAIN]


def test_a_little_text_counts_only_if_it_differs_from_page_to_page(visit):
    assert [visit(n, kind="banner", addition="same") for n in range(3)][-1] is Choice.PLAIN
    assert [visit(n, kind="price", addition=str(n)) for n in range(3)][-1] is Choice.NEEDED


def test_pages_wait_for_the_probes_that_are_under_way(visit):
    assert [visit(n, finishes=False) for n in (0, 1, 2, 1)] == [Choice.PROBE, Choice.PROBE, Choice.WAIT, Choice.PROBE]


def test_a_host_whose_pages_all_differ_is_still_learned(visit):
    rendered = sum(visit(n, kind=str(n)) is not Choice.PLAIN for n in range(400))
    assert lessons.MOST_KINDS < rendered <= 40


def test_a_kind_ignores_what_varies_within_a_template():
    def article(n, more=""):
        return f"<p>Text {n}<script src=/js/app.{n}f3.js?v={n}></script><script>log.push('page {n}')</script>{more}"

    assert kind_of(article(1)) == kind_of(article(2)) != kind_of(article(1, "<div id=comments></div>"))
    assert kind_of(article(1, "<ul id=list-1></ul>")) == kind_of(article(2, "<ul id=list-2></ul>"))
    assert kind_of('<p>Text<script type="application/ld+json">{}</script>') is None
    assert kind_of("<body onload=build()>") is not None


def test_text_in_scripts_and_noscript_is_not_the_pages():
    plain = "<noscript>Hello there</noscript><script>show('Hello there')</script>"
    assert gain(plain, plain + "<p>Hello there", 0)[:3] == (0, 2, True)
    assert gain(plain, plain, 0) == (0, 0, False, "")
