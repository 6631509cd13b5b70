from hostwise import Request


def shop(page):
    for link in page.css("a.product"):
        yield Request(link.attributes["href"], label="detail", meta={"price": link.text()})
    for link in page.css("a.more"):
        yield Request(link.attributes["href"], meta=page.meta)
    with open(f"{page.crawl}.handled", "a") as file:
        print(page.url, file=file)
    yield {"text": "".join(node.text() for node in page.css("p")), **page.meta}
