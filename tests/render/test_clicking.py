import pytest

from hostwise import UsageError
from tests.render.pages import app, crawled, data, seen, why
from tests.support.web import Reply, redirect

MORE = """
    const more = document.body.appendChild(document.createElement('div')).attachShadow({mode: 'closed'})
        .appendChild(Object.assign(document.createElement('button'), {className: 'go', textContent: 'more'}));
    more.onmousedown = async () => {
        const row = await (await fetch('/next' + location.pathname)).json();
        show(row);
        more.disabled = row == LAST;
    };"""
DIALOG = "<iframe src=/dialog style='position: fixed; inset: 0; width: 100%; height: 100%'></iframe>"


def test_it_clicks_while_the_button_is_there_wherever_that_is(fleet, site):
    def behind_consent(button):
        return lambda hit: Reply(body="<p id=app>article" if hit.path[1:] in hit.headers.get("Cookie", "") else button)

    web = site(
        {
            "/ends": app(MORE.replace("LAST", "2") + "onmessage = () => frames[0].frameElement.remove()", DIALOG),
            "/dialog": Reply(body="<button onclick='parent.postMessage(1)'>Accept all</button>"),
            "/endless": app(MORE.replace("LAST", "0")),
            "/next/ends": [data(n) for n in range(1, 9)],
            "/next/endless": [data(n) for n in range(1, 9)],
            "/reloads": behind_consent("<a class=go onclick='document.cookie=`reloads=1`; location.reload()'>ok</a>"),
            "/posts": behind_consent("<form method=post action=/agree><button class=go>ok</button></form>"),
            "/agree": redirect("/posts", 303, Set_Cookie="posts=1"),
            "/leaves": Reply(body="<p id=app>stays</p><a class=go href=/elsewhere>next</a>"),
            "/none": Reply(body="<p id=app>plain</p><button class=go hidden onclick='app.remove()'>no</button>"),
        }
    )
    wanted = {"/ends": "12", "/endless": "123456", "/reloads": "article", "/posts": "article"}
    wanted |= {"/leaves": "stays", "/none": "plain"}
    crawl = crawled(fleet, map(web.url, wanted), click='.go, button:has-text("Accept")', clicks=6, wait_for="#app")
    assert {url.removeprefix(web.origin): item["app"] for url, item in seen(crawl).items()} == wanted
    assert "was clicked 3 times." in why(crawl, web.url("/ends"))
    assert "was clicked 6 times, which is the limit (--clicks)." in why(crawl, web.url("/endless"))
    assert "was not there to click." in why(crawl, web.url("/none"))
    assert len(web.hits("/agree")) == len(web.hits("/elsewhere")) == 1


def test_a_bad_selector_is_refused_at_once(fleet):
    with pytest.raises(UsageError, match="is not a CSS selector"):
        fleet.crawl(render="always", click="//button")
