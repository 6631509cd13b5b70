def one_item(page):
    yield {"url": page.url}
