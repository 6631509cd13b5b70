def seen(page):
    shown = page.css("#app")
    yield {
        "app": shown[0].text() if shown else None,
        "text": page.text,
        "body": page.body.decode(errors="replace"),
        "rendered": page.rendered,
    }
