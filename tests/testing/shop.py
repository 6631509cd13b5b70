"""A user's application, whose own Redis and broker do not exist."""

from celery import Celery

import hostwise
from hostwise import Request

app = Celery("shop", broker="memory://", set_as_current=False)
crawler = hostwise.install(app, redis="unix:///nowhere/redis.sock")
heard = []


def products(page, options):
    if page.label == "detail":
        yield {"name": page.css("h1")[0].text(), "currency": options["currency"]}
    for link in page.css("a"):
        yield Request(link.attributes["href"], label="detail")


def save(url):
    crawler.crawl("saved", handlers=[]).submit(url, link=store.s(), link_error=note.s("failed"))


@app.task(shared=False)
def store(result):
    heard.append(body := crawler.crawl("saved").body(result).decode())
    if body.startswith("https://"):
        save(body)


@app.task(shared=False)
def note(value, word):
    heard.append(f"{word}: {value.get('reason') or value['state']}")


@app.task(shared=False)
def broken(result):
    raise LookupError("a bug in the callback")
