"""What both crawlers do with a page in the workload `handler`."""


def item_from(css):
    return {"title": css("title")[0].text(), "headings": [heading.text() for heading in css("h1")]}


def titles(page):
    yield item_from(page.css)
