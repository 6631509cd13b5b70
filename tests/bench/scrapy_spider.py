"""Scrapy's side of a benchmark. It stores nothing, and prints how many pages reached its callback."""

import gc
import json
import sys
from pathlib import Path

import scrapy
from scrapy.crawler import AsyncCrawlerProcess


def request(url):
    # The spiders never repeat a URL, and theirs are in normal form, so Scrapy may skip both jobs.
    return scrapy.Request(url, dont_filter=True, meta={"verbatim_url": True})


class ListSpider(scrapy.Spider):
    name = "list"
    pages = 0

    async def start(self):
        for url in self.seeds:
            yield request(url)

    def parse(self, response):
        self.pages += response.status == 200


class LinkSpider(ListSpider):
    """Follows a host's own links with the fastest libraries, and drops known ones before they become requests.

    lxml's XPath and urllib's `urljoin` made the crawl cost about 1.4 times as much.
    """

    name = "links"

    def __init__(self, **arguments):
        import frostwork
        from ada_url import join_url

        super().__init__(**arguments)
        self._known, self._join = set(self.seeds), join_url
        self._links = frostwork.Page().field_all("hrefs", "a::attr(href)")

    def parse(self, response):
        super().parse(response)
        base = response.url
        hrefs = {href.partition("#")[0] for href in self._links.extract(response.body, "utf-8").value("hrefs")}
        found = {self._join(base, href) for href in hrefs} - self._known
        self._known |= found
        origin = base[: base.index("/", len("https://")) + 1]
        return [request(url) for url in found if url.startswith(origin)]


class TitleSpider(ListSpider):
    """Reads the title with the parser of `page.extract`. Its items go nowhere."""

    name = "titles"

    def __init__(self, **arguments):
        import frostwork

        super().__init__(**arguments)
        self._fields = frostwork.Page().field("title", "title::text")

    def parse(self, response):
        super().parse(response)
        return [self._fields.extract(response.body, "utf-8").to_dict()]


class StockListSpider(ListSpider):
    name = "list-stock"

    async def start(self):
        for url in self.seeds:
            yield scrapy.Request(url)


class StockLinkSpider(StockListSpider):
    """Follows links as Scrapy's manual does: with its `LinkExtractor`, and its duplicate filter."""

    name = "links-stock"

    def __init__(self, **arguments):
        from scrapy.linkextractors import LinkExtractor

        super().__init__(**arguments)
        self._extractor = LinkExtractor()

    def parse(self, response):
        super().parse(response)
        return [scrapy.Request(link.url) for link in self._extractor.extract_links(response)]


def main(url_file, spider_name, settings):
    process = AsyncCrawlerProcess(json.loads(settings))
    spiders = {
        spider.name: spider for spider in (ListSpider, LinkSpider, TitleSpider, StockListSpider, StockLinkSpider)
    }
    crawler = process.create_crawler(spiders[spider_name])
    process.crawl(crawler, seeds=Path(url_file).read_text().split())
    # hostwise's workers tune the collector, so Scrapy gets the same help.
    gc.freeze()
    gc.set_threshold(50_000, 20, 100)
    process.start()
    print(crawler.spider.pages)


if __name__ == "__main__":
    main(*sys.argv[1:])
