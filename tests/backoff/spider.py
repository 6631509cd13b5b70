"""An ordinary spider, in a process of its own. It prints what reached it, as JSON."""

import json
import sys
from pathlib import Path

import scrapy
from scrapy.crawler import AsyncCrawlerProcess, CrawlerProcess
from scrapy.utils.asyncio import create_looping_call

ENGINES = {
    "asyncio": {},
    "twisted": {"TWISTED_REACTOR": None},
    "none": {"TWISTED_REACTOR_ENABLED": False},
}


class Spider(scrapy.Spider):
    name = "ordinary"

    async def start(self):
        self.ticking = create_looping_call(lambda: Path("pulse").touch())
        self.ticking.start(0.1)
        for url in self.urls:
            yield scrapy.Request(url, errback=self.failed, meta={"dont_retry": url.endswith("/once")})

    def parse(self, response):
        self.seen["pages"].append(response.url)

    def failed(self, failure):
        self.seen["failures"].append(failure.request.url)

    def closed(self, reason):
        self.seen["reason"] = reason


def main(engine, settings, urls):
    settings = {"TELNETCONSOLE_ENABLED": False, "REMOTE_CONTROL_ENABLED": False, **ENGINES[engine], **settings}
    process = (CrawlerProcess if engine == "twisted" else AsyncCrawlerProcess)(settings)
    seen = {"pages": [], "failures": []}
    process.crawl(Spider, urls=urls, seen=seen)
    process.start()
    print(json.dumps(seen))


if __name__ == "__main__":
    main(*json.loads(sys.argv[1]))
