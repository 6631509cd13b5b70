def titles(page):
    if page.text == "halt":
        raise ValueError("told to halt")
    for heading in page.css("h1"):
        yield {"title": heading.text()}
