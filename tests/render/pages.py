"""Pages that scripts build, and reading back what a crawl made of them."""

import json

from tests.support.web import Reply


def app(code="", head=""):
    """`code` may await, and `show` adds to the page."""
    show = "const show = html => document.getElementById('app').insertAdjacentHTML('beforeend', html)"
    return Reply(body=f"<!doctype html>{head}<div id=app></div><script>{show}; (async () => {{{code}}})()</script>")


def script(code, **headers):
    return Reply(body=code, headers={"Content-Type": "text/javascript", **headers})


def data(value, **headers):
    return Reply(body=json.dumps(value), headers={"Content-Type": "application/json", **headers})


def crawled(fleet, urls, **options):
    crawl = fleet.crawl(**{"render": "always", **options})
    crawl.enqueue(urls)
    crawl.wait(timeout=120)
    return crawl


def seen(crawl):
    """What the handler got, by URL."""
    return {item["_url"]: item for item in crawl.items()}


def why(crawl, url):
    return "\n".join(crawl.why(url).lines)
