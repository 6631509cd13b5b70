import os

import pytest
from playwright.sync_api import sync_playwright

from tests.files.replay import replaying
from tests.render.docsify_site import DOCSIFY, routes
from tests.render.pages import crawled, seen
from tests.support.programs import require_program


@pytest.mark.skipif(
    not DOCSIFY.is_dir() and os.environ.get("CI") != "true", reason="`./bootstrap test` installs docsify"
)
def test_a_docsify_site_is_crawled_exported_and_replayed(fleet, site, tmp_path):
    web = site(routes(chapters=2))
    crawl = crawled(fleet, [web.url()], render="auto", depth=2, strip_params="id")  # it links to headings as ?id=
    web.close()

    items = seen(crawl)
    assert items.keys() == {web.url(), web.url("/chapter0"), web.url("/chapter1")}
    assert "The <strong>text</strong> of chapter 1." in items[web.url("/chapter1")]["text"]
    assert len(web.hits("/lib/docsify.min.js")) == len(web.hits("/lib/theme.css")) == 1

    crawl.export(tmp_path / "corpus", format="markdown")
    corpus = [file.read_text() for file in (tmp_path / "corpus").rglob("*.md")]
    assert len(corpus) == 3
    assert any("The **text** of chapter 0." in text for text in corpus)

    crawl.export(tmp_path / "manual.wacz", format="wacz")
    with replaying(tmp_path / "manual.wacz", tmp_path) as archive, sync_playwright() as playwright:
        only_loopback = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--disable-gpu", "--disable-quic"]
        browser = playwright.chromium.launch(
            executable_path=require_program("chromium"), args=only_loopback, chromium_sandbox=os.geteuid() != 0
        )
        page = browser.new_page()
        page.goto(f"{archive}/{web.url('/chapter1')}")
        page.frame_locator("#replay_iframe").get_by_text("The text of chapter 1.").wait_for(timeout=60_000)
