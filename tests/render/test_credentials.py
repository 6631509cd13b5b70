"""What a rendered page's requests carry, and when its ticket is answered."""

import pytest

from hostwise import Request
from tests.render.conftest import WITH_CREDENTIALS
from tests.render.pages import app, crawled, data, script, seen
from tests.support.web import Reply, redirect


def whoami(hit):
    cors = {"Access-Control-Allow-Origin": hit.headers["Origin"] or "*", "Access-Control-Allow-Credentials": "true"}
    return data([hit.headers["Authorization"], hit.headers["Cookie"]], **cors)


def shows(*fetches):
    return app("".join(f"show(await (await fetch({one})).text());" for one in fetches))


def shown(hit):
    return hit.headers["Authorization"], hit.headers["Cookie"]


@pytest.mark.parametrize("source", ["settings", "authorize"])
def test_another_sites_page_gets_no_credentials_and_no_cookies(fleet, site, source):
    private = site({"*": whoami}, address=WITH_CREDENTIALS if source == "settings" else None)
    code = f'<script src="{private.url("/code.js")}"></script>'
    private.routes["/"] = app("await fetch('/own')", head=code)
    private.routes["/"].headers["Set-Cookie"] = "session=ann"
    private.routes["/code.js"] = lambda hit: script(f"document.title = '{all(shown(hit))}'")
    private.routes["/frame"] = Reply(body="<script>fetch('/from-frame')</script>")
    stranger = site({"/bounce": redirect(private.url("/bounced"), 307)})
    read, write = "{credentials: 'include'}", "{method: 'POST', credentials: 'include'}"
    stranger.routes["/"] = app(
        f"""await fetch('{private.url("/read")}', {read}); await fetch('{private.url("/write")}', {write});
            await fetch('/bounce', {write}); show(document.title)""",
        head=f'{code}<iframe src="{private.url("/frame")}"></iframe>',
    )
    crawl = fleet.crawl(render="always", requisites=True, exclude=[])
    if source == "authorize":
        crawl.authorize(private.origin, headers={"Authorization": "ann"})
    for web in (private, stranger):
        crawl.enqueue([web.url()])
        crawl.wait(120)

    assert all(shown(private.hits("/own")[0]))
    for path in ("/read", "/write", "/bounced", "/from-frame"):
        assert [shown(hit) for hit in private.hits(path)] == [(None, None)], path
    assert seen(crawl)[stranger.url()]["app"] == "False"


def test_a_pages_own_cookies_follow_the_browsers_rules(fleet, site):
    web = site({"*": whoami, "/": shows("'/with'", "'/without', {credentials: 'omit'}")})
    web.routes["/"].headers["Set-Cookie"] = "session=ann; HttpOnly"
    crawled(fleet, [web.url()])
    assert [web.hits(path)[0].headers["Cookie"] for path in ("/with", "/without")] == ["session=ann", None]


def test_a_page_with_credentials_of_its_own_gets_its_own_data(fleet, site):
    web = site({"*": whoami, "/": shows("'/me'")})
    requests = [Request(web.url(), headers={"Authorization": name}) for name in ("ann", "bob")]
    crawl = crawled(fleet, [*requests, web.url()])
    for request, expected in zip(
        [*requests, web.url()], ('["ann", null]', '["bob", null]', "[null, null]"), strict=True
    ):
        assert f'<div id="app">{expected}' in crawl.rendered(request)


@pytest.mark.parametrize("asked_by", ["crawl", "request"])
def test_a_ticket_waits_for_the_render(fleet, site, asked_by):
    web = site({"/": redirect("/app"), "/app": shows("'/slow'"), "/slow": Reply(body="late news", delay=1)})
    crawl = fleet.crawl(render="always" if asked_by == "crawl" else "never")
    if asked_by == "request":
        assert crawl.rendered(crawl.submit(web.url()).get(60)) is None
    request = Request(web.url(), render=asked_by == "request" or None)
    for _ in range(2):
        assert ">late news<" in crawl.rendered(crawl.submit(request).get(120))
    assert len(web.hits("/slow")) == 1
