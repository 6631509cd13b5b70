import pytest

from hostwise import Crawler, Request, UsageError
from hostwise._render import installed
from hostwise._settings.render import Render


def test_the_error_names_the_commands_that_install_what_is_missing(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(UsageError, match=r"^rendering needs Chromium on PATH.*install.* chromium$"):
        installed.find_chromium(Render())
    monkeypatch.setattr(installed, "find_spec", lambda name: None)
    with pytest.raises(UsageError, match=r'pip install "hostwise\[browser\]" && .*install.* chromium$'):
        installed.find_chromium(Render())


def test_a_request_that_cannot_be_rendered_here_raises_and_keeps_its_page(tmp_path, site):
    web = site()
    with Crawler.local(tmp_path, allow_private=True, render={"chromium": "no-such-browser"}) as crawler:
        crawl = crawler.crawl()
        crawl.enqueue([Request(web.url(), render=True)])
        with pytest.raises(UsageError, match="no-such-browser"):
            crawl.wait(timeout=60)
        assert crawl.status().handling == 1
