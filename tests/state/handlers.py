"""A handler that a test steers with files in the worker's folder, named after the crawl."""

import time
from pathlib import Path

from tests.crawling.user_code import note


def steered(page):
    while Path(f"stuck-{page.crawl}").exists():
        time.sleep(0.02)
    if Path(f"broken-{page.crawl}").exists():
        raise ValueError("it is broken")
    note(f"handled-{page.crawl}", url=page.url, text=page.text)
    yield {"text": page.text, "is_mended": Path(f"mended-{page.crawl}").exists()}
