"""The fleet's pace, blocks and Retry-After for Scrapy spiders."""

from hostwise_backoff.scrapy._middleware import PoliteMiddleware

__all__ = ["PoliteMiddleware"]
