"""scrapy-playwright's side of render.py. Like hostwise, it loads no images or fonts, and has two pages open at most."""

import sys
from urllib.parse import urlsplit

import scrapy
from scrapy.crawler import CrawlerProcess

from hostwise._render.installed import find_chromium
from hostwise._settings.render import Render


class RenderSpider(scrapy.Spider):
    name = "render"

    async def start(self):
        yield self.request(self.url)

    def request(self, url):
        # Playwright's "networkidle" is 500 ms without a request, as is the default of render.quiet.
        return scrapy.Request(
            url, meta={"playwright": True, "playwright_page_goto_kwargs": {"wait_until": "networkidle"}}
        )

    def parse(self, response):
        yield {"html": response.text}
        links = {response.urljoin(link).partition("?id=")[0] for link in response.css("a::attr(href)").getall()}
        yield from (self.request(link) for link in links if link.startswith(self.url))


def main(url, delay, output):
    only_the_site = f"--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE {urlsplit(url).hostname}"
    settings = {
        "DOWNLOAD_HANDLERS": {"http": "scrapy_playwright.handler.ScrapyPlaywrightDownloadHandler"},
        "PLAYWRIGHT_LAUNCH_OPTIONS": {
            "executable_path": find_chromium(Render()),
            "args": ["--disable-gpu", "--disable-quic", only_the_site],
        },
        "PLAYWRIGHT_ABORT_REQUEST": lambda request: request.resource_type in ("image", "media", "font"),
        "ROBOTSTXT_OBEY": True,
        "CONCURRENT_REQUESTS_PER_DOMAIN": 2,
        "DOWNLOAD_DELAY": float(delay),
        "DOWNLOAD_DELAY_JITTER": 0,
        "TELNETCONSOLE_ENABLED": False,
        "REMOTE_CONTROL_ENABLED": False,
        "LOG_LEVEL": "ERROR",
        "FEEDS": {output: {"format": "jsonlines"}},
    }
    process = CrawlerProcess(settings)
    process.crawl(RenderSpider, url=url)
    process.start()


if __name__ == "__main__":
    main(*sys.argv[1:])
