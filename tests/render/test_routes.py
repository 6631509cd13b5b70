"""Routes in the fragment are pages of their own where a browser shows them, and nowhere else."""

import json
import zipfile

from hostwise import Request
from tests.render import docsify_site
from tests.render.pages import app, crawled, seen
from tests.support.web import Reply, page, redirect

SHOWS_ROUTE = app("await fetch('/api'); show(location.hash)")


def test_listed_routes_are_pages_through_redirects_too_and_no_server_hears_of_them(fleet, site, tmp_path):
    routes = {"/": SHOWS_ROUTE, "/old": redirect("/"), "/short": redirect("/#!/ports")}
    web = site(routes | {"/robots.txt": Reply(body="User-agent: *\nDisallow: /private$")})
    (listed := tmp_path / "urls.txt").write_text(f"{web.url('/#/fares')}\n{web.url('/#/fares#top')}\n")
    crawl = fleet.crawl(render="always")
    crawl.enqueue_file(listed)
    crawl.enqueue(map(web.url, ["/old#/maps?z=1", "/short#/lost", "/private#/a"]))
    crawl.wait(timeout=90)

    wanted = ["#/fares", "#/maps?z=1", "#!/ports"]
    assert {url: item["app"] for url, item in seen(crawl).items()} == {web.url(f"/{one}"): one for one in wanted}
    assert crawl.result(web.url("/private#/a")).outcome == "disallowed"
    assert crawl.page(web.url("/short#/lost")).css("#app")[0].text() == "#!/ports"
    assert "#" not in "".join(hit.path + hit.headers.get("Referer", "") for hit in web.log)
    assert crawl.export(tmp_path / "corpus", format="markdown") == 3
    crawl.export(tmp_path / "all.wacz", format="wacz")
    with zipfile.ZipFile(tmp_path / "all.wacz") as archive:
        assert b"#" not in archive.read("indexes/index.cdx")
        assert {json.loads(line)["url"] for line in archive.read("pages/pages.jsonl").splitlines()[1:]} == set(
            seen(crawl)
        )


def test_without_a_browser_routes_are_one_url(fleet, site):
    web = site({"/": SHOWS_ROUTE, "/old": redirect("/#/a")})
    urls = [web.url("/#/a"), web.url("/#/b"), web.url("/old"), Request(web.url("/#/asked"), render=True)]
    crawl = crawled(fleet, urls, render="never")
    assert {url: item["app"] for url, item in seen(crawl).items()} == {web.url(): "", web.url("/#/asked"): "#/asked"}
    assert crawl.result(web.url("/#/b")).url == web.url()


def test_linked_routes_are_followed_unless_they_are_anchors_or_the_page_says_no(fleet, site):
    web = site(docsify_site.routes(chapters=2, mode="hash"))
    web.routes["/start"] = page("/#/chapter0", "/closed", "#top")
    web.routes["/closed"] = Reply(body="<meta name=robots content=nofollow><a href=/#/secret>a</a>")
    items = seen(crawled(fleet, [web.url("/start")], render="auto", depth=3))
    assert items.keys() == set(map(web.url, ["/start", "/closed", "/", "/#/chapter0", "/#/chapter1"]))
    assert "</strong> of chapter 1." in items[web.url("/#/chapter1")]["text"]
