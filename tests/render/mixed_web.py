"""Hosts of the kinds that `--render auto` has to tell apart. Each has an index, which links to `pages` pages."""

import json

from tests.support.web import Reply

_PROSE = " ".join(f"word{n}" for n in range(60))
_BANNER = "document.body.append('We use cookies')"
_FILL = """for (const box of document.querySelectorAll('#app, #related'))
    fetch('/api' + location.pathname).then(r => r.json()).then(html => box.innerHTML = html)"""


def _analytics(n):
    return f"<script>(window.layer ??= []).push({{page: {n}, title: 'About {'xyz'[n % 3]}'}})</script>"


def _article(n, more=""):
    return f"<h1>Page {n}</h1><p>{_PROSE}</p>{more}"


_BUNDLE = "<script src=/fill.js></script>"
# By name: a page's HTML, and whether a browser finds a link in it.
KINDS = {
    "no scripts": lambda n: (_article(n), False),
    "analytics": lambda n: (_article(n, _analytics(n)), False),
    "banner": lambda n: (_article(n, f"<script>{_BANNER}</script>"), False),
    "app": lambda n: (f"<div id=app></div>{_BUNDLE}", True),
    # One bundle on every page, and an app among the articles.
    "articles and an app": lambda n: (_article(n, "<div id=related></div>" * (n % 5 == 4) + _BUNDLE), n % 5 == 4),
    # One template throughout, whose first pages have nothing to add.
    "starts late": lambda n: (_article(n, f"<div id=related></div>{_BUNDLE}"), n >= 4),
}


def host(site, kind, pages):
    """Returns the site, the URLs that only a browser finds, and those of the pages in which it finds nothing."""
    routes = {"*": Reply(body="<p>leaf"), "/fill.js": Reply(body=_FILL, headers={"Content-Type": "text/javascript"})}
    routes["/"] = Reply(body="".join(f"<a href=/{n}>{n}</a>" for n in range(pages)))
    hidden, static = [], []
    for n in range(pages):
        html, has_more = KINDS[kind](n)
        routes[f"/{n}"] = Reply(body=f"<!doctype html>{html}")
        routes[f"/api/{n}"] = Reply(body=json.dumps(f"<a href=/hidden/{n}>more</a>" * has_more))
        (hidden if has_more else static).append(f"/hidden/{n}" if has_more else f"/{n}")
    web = site(routes)
    return web, set(map(web.url, hidden)), set(map(web.url, static))
