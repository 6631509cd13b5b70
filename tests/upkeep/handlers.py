def note(page):
    yield {"text": page.text}
