import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hostwise._web.limits import MAX_ROBOTS_BYTES
from hostwise._web.robots import ALLOW_ALL, Robots, agent_token


def parse(text):
    return Robots.parse(text if isinstance(text, bytes) else text.encode(), "FooBot")


@pytest.mark.parametrize("user_agent", ["FooBot", " FooBot/1.0 (+https://h.test)", "FooBot (x)", "FooBot;x"])
def test_the_token_is_the_first_word(user_agent):
    assert agent_token(user_agent) == "FooBot"


CHROME = "Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/120.0.0.0 Safari/537.36"


@pytest.mark.parametrize(
    ("user_agent", "token"),
    [
        ("Mozilla/5.0 (compatible; FooBot/1.0; +https://foo.test/bot)", "FooBot"),
        ("Mozilla/5.0 (compatible; foo.test_bot +https://foo.test/)", "foo.test_bot"),
        ("Mozilla/5.0 AppleWebKit/537.36 (KHTML, like Gecko; compatible; Foo-User/1.0; bot@foo.test)", "Foo-User"),
        ("Mozilla/5.0 (compatible; MSIE 9.0; Windows NT 6.1; Trident/5.0; Foo/2)", "Foo"),
        (f"{CHROME} (FooSpider; +https://foo.test/bot)", "FooSpider"),
        (f"{CHROME} Foo/1.0 (+https://foo.test/bot)", "Foo"),
        (f"{CHROME} Foo", "Foo"),
        (f"{CHROME} (+https://foo.test/bot; bot@foo.test)", "Mozilla"),
        (CHROME, "Mozilla"),
        ("Mozilla/5.0 (Windows NT 10.0; rv:130.0) Gecko/20100101 Firefox/130.0", "Mozilla"),
    ],
)
def test_the_bots_name_is_found_inside_a_browsers_user_agent(user_agent, token):
    assert agent_token(user_agent) == token


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffUser-agent: *\nDisallow: /",
        b"\xef\xbbUser-agent: *\nDisallow: /",
        "User-agent: *\r\nDisallow: /".encode("utf-16"),
        "User-agent: Foo\nAllow: /\n\nUser-agent: *\nDisallow: /",
        "User-agent: FooBot-News\nAllow: /\nUser-agent: FooBotty\nAllow: /\nUser-agent: *\nDisallow: /",
        "User-agent: FooBot/1.0\nDisallow: /",
        "USER-AGENT : foobot # us\n\n\tDISALLOW :\t/ # all",
        "User-agent: FooBot\nCrawl-delay: 1\nUser-agent: Bar\nDisallow: /",
        "User-agent: FooBot\nNoise: 1\nSitemap: /s\nUser-agent: Bar\nDisallow: /",
        "User-agent: FooBot\nDisallow: /a\nUser-agent: Bar\nAllow: /\nUser-agent: FooBot\nDisallow: /page",
        "User-agent: *\rDisallow: /\r",
        "useragent: *\ndissallow: /",
        "user agent: * and all\ndisalow: *",
        "User-agent FooBot\nDisallow /",
        "User-agent: *<BR>\nDisallow: /<BR>\n",
        "<html><body><p>User-agent: *<br />Disallow:&nbsp;/</p></body></html>",
        "<pre style='x'><b>User-agent:</b> FooBot\n<b>Disallow:</b> /page</pre>",
        "{\\rtf1\\ansi\n\\f0\\fs24 \\cf0 User-agent: *\\\nDisallow: /}",
        "User-agent: * Disallow: /private Disallow: /page",
        "User-agent：*\nDisallow:\xa0/",
        "User-agent: Bar, FooBot\nDisallow: /",
        "User-agent: Mozilla/5.0 (compatible; FooBot/1.0; +https://h.test)\nDisallow: /",
        "# joined\n\ufeffUser-agent: *\nDisallow: /",
        b"<html>\xff\x00\nUser-agent: *\nDisallow: /\n</html>",
    ],
)
def test_the_rules_meant_for_us_are_found(text):
    assert not parse(text).allows("/page")


@pytest.mark.parametrize(
    "text",
    [
        "",
        "Disallow: /",
        "User-agent: *\nDisallow:",
        "User-agent:\nDisallow: /",
        "User-agent: *bot\nDisallow: /",
        "User-agent: *\n# Disallow: /",
        "User-agent: *\nDisallow: page",
        "User-agent: *\nDisallow: /<br>",
        "User-agent: *\nAllow: /a # not Disallow: /",
        "<html><p>User-agent: *<br>Disallow:<br></p>",
        "User-agent: *\nDisallow / please",
        "User-agent: *\nDisallow: /\nUser-agent: FooBot",
        "User-agent: FooBot\nDisallow:\nUser-agent: *\nDisallow: /",
    ],
)
def test_other_rules_do_not_bind_us(text):
    assert parse(text).allows("/page")


@pytest.mark.parametrize(
    ("pattern", "matched", "unmatched"),
    [
        ("/fish", "/fish.html?x", "/Fish"),
        ("/*.php$", "/a.php/b.php", "/a.php?x"),
        ("/$", "/", "/a"),
        ("/a**b*$", "/abc", "/ac"),
        ("/*?", "/a?", "/a%3F"),
        ("/a$b", "/a$b", "/a"),
        ("/file-%2A", "/file-*", "/file-x"),
        ("/foo-%24", "/foo-$", "/foo-"),
        ("/ツ", "/%e3%83%84", "/%E3%83%85"),
        ("/%e3%83%84", "/%E3%83%84", "/x"),
        ("/%62%61%7A", "/baz", "/bar"),
        ("/~ann", "/%7Eann", "/%257Eann"),
        ("/a%2Fb", "/a%2fb", "/a/b"),
        ("/a b|", "/a%20b|", "/a"),
        ("/?q='", "/?q=%27", "/?q="),
        ("/?baz=https://foo.bar", "/?baz=https%3A%2F%2Ffoo.bar", "/?baz=https"),
        ("/?baz=https%3A%2F%2Ffoo.bar", "/?baz=https://foo.bar", "/?baz=https"),
        ("/*%2F", "/?a=%2F", "/a/b"),
        ("/*%", "/a%20", "/a"),
        ("/robots", "/robots.txt.old", "/robots.txt"),
    ],
)
def test_patterns_match_as_the_rfc_says(pattern, matched, unmatched):
    robots = parse(f"User-agent: *\nDisallow: {pattern}")
    assert not robots.allows(matched)
    assert robots.allows(unmatched)
    assert ALLOW_ALL.allows(matched)


def test_bytes_that_are_not_utf8_match_their_escapes():
    assert not parse(b"User-agent: *\nDisallow: /caf\xe9\xa0").allows("/caf%E9%A0")


def test_the_longest_pattern_wins_and_allow_wins_a_tie():
    robots = parse("User-agent: *\nDisallow: /a\nAllow: /a/b\nDisallow: /a/b/c\nDisallow: /t\nAllow: /t")
    assert [robots.allows(target) for target in ["/a", "/a/b", "/a/b/c", "/t"]] == [False, True, False, True]


@pytest.mark.parametrize(
    ("value", "delay"),
    [("0.2", 0.2), ("1,5", 1.5), ("10s", 10), ("0", 0), ("1e999", 1e9), ("-1", None), ("nan", None), ("", None)],
)
def test_crawl_delay_is_a_finite_number_or_absent(value, delay):
    assert parse(f"User-agent: *\nCrawl-delay: {value}").crawl_delay == delay


@pytest.mark.parametrize(
    ("text", "delay"),
    [
        ("User-agent: *\nCrawl-delay: 1\n\nUser-agent: Bar\nCrawl-delay: 900", 1),
        ("User-agent: Bar\nCrawl-delay: 900\n\nUser-agent: *\nDisallow: /a", None),
        ("User-agent: FooBot\nUser-agent: Bar\nDisallow: /a\nCrawl-delay: 3\nCrawl-delay: 2", 3),
        ("User-agent: *\nCrawl-delay: 9\nDisallow:\nUser-agent: FooBot\nDisallow:", None),
    ],
)
def test_crawl_delay_belongs_to_the_agents_above_it(text, delay):
    assert parse(text).crawl_delay == delay


def test_sitemaps_are_listed_once_wherever_they_stand():
    text = "Sitemap: https://h/é.xml\nUser-agent: Bar\nsite-map: /b\nSitemap:\nSitemap: /b\nSitemap https://h/c"
    assert parse(text).sitemaps == ("https://h/é.xml", "/b", "https://h/c")


def test_a_large_file_of_wildcard_rules_is_obeyed_to_its_end():
    text = "User-agent: *\n" + "".join(f"Disallow: /*/item{number}/*.php$\n" for number in range(18_500))
    assert len(text) > 540_000
    robots = parse(text)
    assert not robots.allows("/shop/item18499/a.php")
    assert robots.allows("/shop/item18500/a.php")


def test_many_stars_do_not_backtrack():
    robots = parse("User-agent: *\nDisallow: /" + "*a" * 3000 + "*b")
    assert robots.allows("/" + "a" * 8000)
    assert not robots.allows("/" + "a" * 8000 + "b")


def test_a_line_cut_by_the_size_limit_is_dropped():
    head, kept = "User-agent: *\nDisallow: /\n", "\nAllow: /pub"
    robots = parse(head.ljust(MAX_ROBOTS_BYTES - len(kept), "#") + kept + "lic\nAllow: /later")
    assert not any(map(robots.allows, ["/pub", "/public", "/later"]))


PATTERNS = st.tuples(st.sampled_from(["/", "*", "/*"]), st.text("abc/*", max_size=6), st.sampled_from(["", "$"]))


@settings(max_examples=300)
@given(
    st.lists(st.tuples(PATTERNS.map("".join), st.booleans()), max_size=25),
    st.lists(st.text("abc/", max_size=7).map("/".__add__), min_size=1),
    st.sampled_from([0, 40]),
)
def test_the_index_agrees_with_trying_every_rule(rules, targets, padding):
    rules = rules + [(f"/*unmatched{number}", False) for number in range(padding)]
    robots = parse(
        "User-agent: *\n" + "".join(f"{'Allow' if allow else 'Disallow'}: {rule}\n" for rule, allow in rules)
    )
    for target in targets:
        matches = [(len(rule), allow) for rule, allow in rules if re.match(rule.replace("*", ".*"), target)]
        assert robots.allows(target) == max(matches, default=(0, True))[1]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("User-agent: *\nContent-Usage: a=n\nContent-Usage: /pa b=y\nContent-Usage: /page/ c=y", ("b=y",)),
        ("User-agent: *\ncontent-usage : /*ge$\ta=n,  b=y # c\nContent-Usage: /p d=y", ("a=n, b=y",)),
        ("User-agent: *\nContent-Usage: /%70age a=n\nContent-Usage: /page a=y", ("a=n", "a=y")),
        ("User-agent: *\nContent-Usage: a=n\nContent-Usage: /page", ("",)),
        ("User-agent: *\nContent-Usage: a=n\nUser-agent: FooBot\nContent-Usage: a=y", ("a=y",)),
        ("User-agent: Bar\nContent-Usage: a=n\nUser-agent: *\nContent-Usage: /other a=n", None),
        ("Content-Usage: a=n\nUser-agent: FooBot\nAllow: /", ("a=n",)),
        ("User-agent: * Allow: / Content-Usage: a=n", ("a=n",)),
    ],
)
def test_the_usage_rules_of_our_group_with_the_longest_path_count(text, said):
    assert parse(text).usage["content-usage"].get("/page") == said


def test_a_usage_rule_ends_the_list_of_agents():
    robots = parse("User-agent: *\nContent-Signal: ai-train=no\n\nUser-agent: Bar\nDisallow: /")
    assert (robots.allows("/page"), robots.usage["content-signal"].get("/page")) == (True, ("ai-train=no",))
