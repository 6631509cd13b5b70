"""Scrapy's side of a benchmark. It stores nothing, and prints how many pages reached its callback."""

import gc
import json
import sys
from pathlib import Path

import scrapy
from scrapy.crawler import AsyncCrawlerProcess
from scrapy.utils.misc import load_object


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
    """Follows links with the libraries that hostwise uses, and drops known ones before they become requests.

    frostwork was as fast as selectolax. lxml's XPath and urllib's `urljoin` made the crawl cost about 1.4 times as
    much.
    """

    name = "links"

    def __init__(self, **arguments):
        from ada_url import join_url
        from selectolax.lexbor import LexborHTMLParser

        super().__init__(**arguments)
        self._known, self._join, self._read_html = set(self.seeds), join_url, LexborHTMLParser

    def parse(self, response):
        super().parse(response)
        base = response.url
        found = {self._join(base, anchor.attrs["href"]) for anchor in self._read_html(response.body).css("a[href]")}
        found -= self._known
        self._known |= found
        return [request(url) for url in found]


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
    spiders = {spider.name: spider for spider in (ListSpider, LinkSpider, StockListSpider, StockLinkSpider)}
    crawler = process.create_crawler(spiders.get(spider_name) or load_object(spider_name))
    process.crawl(crawler, seeds=Path(url_file).read_text().split())
    # hostwise's workers tune the collector, so Scrapy gets the same help.
    gc.freeze()
    gc.set_threshold(50_000, 20, 100)
    process.start()
    print(crawler.spider.pages)


if __name__ == "__main__":
    main(*sys.argv[1:])
