"""Scrapy's side of the workload `handler`. It parses the bytes as they are, and its items go nowhere."""

from selectolax.lexbor import LexborHTMLParser

from tests.bench.handler_code import item_from
from tests.bench.scrapy_spider import ListSpider


class TitleSpider(ListSpider):
    name = "titles"

    def parse(self, response):
        super().parse(response)
        return [item_from(LexborHTMLParser(response.body).css)]
