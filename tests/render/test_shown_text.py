"""Our text, with Chromium as the referee. It loads each page over its own network, which reaches only our site."""

import mimetypes
import os
import re
import unicodedata
from pathlib import Path

import pytest
from markdown_it import MarkdownIt
from playwright.sync_api import sync_playwright
from selectolax.lexbor import LexborHTMLParser

from hostwise import Page
from hostwise._web.text import visible_lines
from tests.render import docsify_site
from tests.render.pages import crawled, why
from tests.support.programs import require_program
from tests.support.web import Reply, Site

MANUAL = Path("/usr/share/doc/python3/html")
CARD = "<template shadowrootmode={}><style>b {{color: red}}</style>{}</template>".format
MARKUP = [
    "<p>one <b>wo</b>rd,\n  two\twords<p>next<br>line<div>a<div>b</div>c</div><center>d</center>e<address>f</address>g",
    "a <span hidden>no</span> <i style='color:red; DISPLAY : none'>no</i> <i style=visibility:hidden>no</i> b",
    "<p aria-hidden=true>decorative</p><p hidden style=display:block>shown after all</p><p hidden=false>no",
    "<div style=visibility:hidden><b style=visibility:visible>child</b></div>",
    "<span style=display:block>own</span><x-a style=display:block><b>lines</b></x-a>here",
    "<dialog>no</dialog><dialog open>open</dialog><div popover>no</div>",
    "<details open><summary>sum</summary>more</details>",
    "<noscript><p>no</p></noscript><template>no</template><script>'no'</script><style>no {}</style>yes",
    "<video>no</video><audio>no</audio><canvas>no</canvas><iframe>no</iframe><progress>no</progress>yes",
    "<datalist><option>no</datalist><noembed>no</noembed><input type=hidden value=no>yes",
    "<svg><title>no</title><desc>no</desc><text y=20>drawn</text></svg>",
    "<table><caption>fares</caption><tr><th>to<th>price<tr><td>Oslo<td>12</table><dl><dt>term<dd>meaning</dl>",
    "<pre>keeps\n  its lines</pre><ul><li>one<li>two</ul>hy&shy;phen<wbr>ated caf&eacute;&nbsp;noir",
    "&lt;b&gt;no tag&lt;/b&gt; 2*3*4 __init__ `tick` [a](b) &amp;copy; back\\slash",
    "<table>fostered<tr><td>cell</table> <b>mis<i>nested</b> tags</i>",
    "<font>" * 300 + "deep<p>down</p>" + "</font>" * 300,
]
# `innerText` has no words for these, so they are judged by what is laid out.
COMPOSED = [
    f"<x-card>{CARD('open', '<h2><slot name=top>no</slot></h2>own <slot></slot> <slot name=end>fallback</slot>')}"
    "light <b slot=top>title</b><i slot=nowhere>no</i></x-card>",
    f"<div>{CARD('closed', 'closed too')}no</div>",
    f"<x-a>{CARD('open', '<x-b>' + CARD('open', 'inner <slot name=in></slot> end') + '<slot slot=in></slot></x-b>')}"
    "passed</x-a>",
    f"<x-a>{CARD('open', '<slot></slot> between <slot>second</slot><slot name=off hidden></slot>')}"
    "first<b slot=off>no</b></x-a>",
    f"<ul>{CARD('open', 'no')}<li>a list is not a host</ul>",
    "10<sup>6</sup> litres of H<sub>2</sub>O, <q>said</q> <ruby>漢<rp>no</rp><rt>kan</rt></ruby> <s>20</s>",
    "<math><semantics><msup><mi>x</mi><mn>2</mn></msup><annotation>no</annotation></semantics></math>",
]
STYLED = """<style>.off {display: none} .ghost {visibility: hidden} .row {display: flex} .on {display: block}
    .price::before {content: "EUR "} .tip::after {content: "no"; opacity: 0}</style>
    <form><input name=children><input name=matches></form>
    <p class=off>no<p class=ghost>no<p class=row><span>left</span><span>right</span><p hidden class=on>shown
    <p class=price>12<p class=tip>tip</p><x-open>light <b slot=b>bold</b></x-open> <x-closed>no</x-closed>
    <script>for (const mode of ["open", "closed"]) customElements.define("x-" + mode, class extends HTMLElement {
        constructor() { super(); this.attachShadow({mode}).innerHTML = `<style>i {display: none}</style><i>no</i>
            <p>${mode} <slot name=b></slot></p>${mode == "open" ? "<slot></slot>" : ""}` } })</script>"""


def document(body):
    return f"<!doctype html><meta charset=utf-8><title>no</title><body>{body}"


def from_manual(hit):
    file = MANUAL / hit.path.partition("?")[0].lstrip("/")
    if not file.is_file():
        return Reply(404)
    return Reply(body=file.read_bytes(), headers={"Content-Type": mimetypes.guess_type(file)[0] or "text/plain"})


@pytest.fixture(scope="module")
def web():
    routes = {f"/{n}": Reply(body=document(body)) for n, body in enumerate(MARKUP + COMPOSED)}
    routes["/all"] = Reply(body=document("".join(f"<section>{body}</section>" for body in [*COMPOSED, STYLED])))
    routes["/framing"] = Reply(body=document("<p>before</p><iframe src=/in/set></iframe><iframe hidden src=/0>"))
    routes["/in/set"] = Reply(body="<frameset><frame src=text></frameset>")
    routes["/in/text"] = Reply(body=document("<p id=a></p><script>a.innerHTML = '<a href=on>framed</a>'</script>"))
    site = Site({**docsify_site.routes(chapters=1, mode="hash"), **routes, "*": from_manual})
    yield site
    site.close()


@pytest.fixture(scope="module")
def chromium(web):
    only_the_site = [f"--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE {web.address}", "--no-proxy-server"]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=require_program("chromium"),
            args=[*only_the_site, "--disable-gpu", "--disable-quic"],
            chromium_sandbox=os.geteuid() != 0,
        )
        yield browser.new_page()


def letters(text):
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKC", text).casefold()))


def words(text):
    return re.findall(r"\w+", re.sub("[\xad\u200b]", "", text).casefold())


def laid_out(tab):
    """The text of every visible box, in order."""
    session = tab.context.new_cdp_session(tab)
    snapshot = session.send("DOMSnapshot.captureSnapshot", {"computedStyles": ["visibility", "opacity"]})
    strings, [top, *_] = snapshot["strings"], snapshot["documents"]
    boxes = zip(top["layout"]["nodeIndex"], top["layout"]["text"], top["layout"]["styles"], strict=True)
    shown = []
    for node, text, style in boxes:
        name, style = strings[top["nodes"]["nodeName"][node]], [strings[value] for value in style]
        is_tooltip = name.startswith("::") and style[1:] == ["0"]
        if text >= 0 and style[0] == "visible" and name != "::marker" and not is_tooltip:
            shown.append(strings[text])
    return "".join(shown)


def lines_of(page):
    return visible_lines(page.css("body")[0])


def as_displayed(markdown):
    html = MarkdownIt().enable(["table", "strikethrough"]).render(markdown)
    return LexborHTMLParser(html).body.text()


@pytest.mark.parametrize("number", range(len(MARKUP + COMPOSED)))
def test_a_page_as_it_was_sent_has_the_text_that_chromium_shows(chromium, web, number):
    chromium.goto(web.url(f"/{number}"))
    page = Page(url=chromium.url, body=web.routes[f"/{number}"].body)
    lines, shown = lines_of(page), letters(laid_out(chromium))
    assert letters("".join(lines)) == letters(as_displayed(page.markdown)) == shown != ""
    assert set(words(page.main_text)) <= set(words(" ".join(lines)))
    assert page.main_text
    if number < len(MARKUP):
        theirs = [" ".join(line.split()) for line in chromium.inner_text("body").replace("\xad", "").split("\n")]
        assert lines == list(filter(None, theirs))
        assert as_displayed(page.markdown).split() == " ".join(lines).split()


def test_a_rendered_page_has_the_text_that_chromium_shows(chromium, web, fleet):
    urls = [web.url(path) for path in ("/all", "/#/chapter0", "/tutorial/floatingpoint.html")]
    crawl = crawled(fleet, [*urls, web.url("/framing")])
    assert crawl.page(web.url("/framing")).markdown == f"before\n\n[framed]({web.url('/in/on')})\n"
    for url in urls:
        chromium.goto(url)
        if "#" in url:  # docsify draws it after the load. A busy browser has an idle network too, so that is no sign.
            chromium.locator("body:has(.sidebar-nav a):has(#main strong)").wait_for()
        page = crawl.page(url)
        for field in page.css("input"):  # a snapshot leaves out what they hold
            field.decompose()
        assert letters("".join(lines_of(page))) == letters(laid_out(chromium)), url
    styled = crawl.page(urls[0])
    assert lines_of(styled)[-8:] == ["left", "right", "shown", "EUR 12", "tip", "open bold", "light", "closed"]
    assert "no" not in words(styled.markdown + styled.main_text)
    assert {"left", "right", "closed"} <= set(words(styled.markdown))
    assert styled.css("x-open p > b")[0].text() == styled.extract({"b": "x-open p > b::text"})["b"] == "bold"


def test_a_pdf_that_chromium_prints_has_the_pages_text(chromium):
    flowing = "The tide comes in twice a day, and fills the basin behind the harbour wall. " * 4
    chromium.set_content(f"<h1>Tides</h1><p>{flowing}<p>Café: 10<sup>6</sup> litres<p style=break-before:page>Overleaf")
    page = Page(url="http://a.test/tides.pdf", headers={"Content-Type": "application/pdf"}, body=chromium.pdf())
    paragraphs = [" ".join(paragraph.split()) for paragraph in page.markdown.split("\n\n")]
    assert paragraphs == ["# Tides", flowing.strip(), "Café: 10^6 litres", "Overleaf"]
    assert (page.main_text.split(), page.text_problem) == (page.markdown.split()[1:], None)


def test_a_frame_that_is_slow_to_load_is_waited_for_but_not_for_ever(fleet, site):
    def framing(ending):
        opening = "const frame = frames[0].document; frame.open(); frame.write('<p>early')"
        return Reply(body=document(f"<iframe></iframe><script>{opening}; {ending}</script>"))

    web = site(
        {"/slow": framing("setTimeout(() => frame.write('<p>late') || frame.close(), 1500)"), "/open": framing("")}
    )
    crawl = crawled(fleet, map(web.url, ["/slow", "/open"]))
    assert [crawl.page(web.url(path)).markdown.split() for path in ("/slow", "/open")] == [["early", "late"], ["early"]]
    assert "render.timeout" not in why(crawl, web.url("/open"))
