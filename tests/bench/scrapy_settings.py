"""The settings under which Scrapy 2.19 used the least CPU. `--scrapy-set` tries others.

Tried, on a few thousand pages, where runs differed by up to 25%:
- Engine: no reactor, with aiohttp on uvloop. The same on asyncio's own loop, and Twisted's HTTP/1.1 handler on the
  asyncio and epoll reactors, cost 10 to 35% more, over HTTPS too.
- CONCURRENT_REQUESTS from 8 to 200: 16 was best, narrowly. On the wide web, 200 to 3,000 were alike.
- DownloaderAwarePriorityQueue, and start requests fed lazily: no gain, since the URL list takes the hosts in turn.
"""

_AIOHTTP = "scrapy.core.downloader.handlers._aiohttp.AiohttpDownloadHandler"
_ROBOTS = {"scrapy.downloadermiddlewares.robotstxt.RobotsTxtMiddleware": 100}

_TERMS = {
    "ROBOTSTXT_OBEY": True,
    "CONCURRENT_REQUESTS_PER_DOMAIN": 1,
    "DOWNLOAD_DELAY_JITTER": 0,
    "DOWNLOAD_VERIFY_CERTIFICATES": True,
    "TELNETCONSOLE_ENABLED": False,
    "REMOTE_CONTROL_ENABLED": False,
    "LOG_ENABLED": False,
    "LOG_LEVEL": "CRITICAL",
}

# Its default engine and middleware, with room for many hosts at once.
STOCK = _TERMS | {"CONCURRENT_REQUESTS": 100}

BEST = _TERMS | {
    # The fastest parts.
    "TWISTED_REACTOR_ENABLED": False,
    "ASYNCIO_EVENT_LOOP": "uvloop.Loop",
    "DOWNLOAD_HANDLERS_BASE": {"http": _AIOHTTP, "https": _AIOHTTP},
    "CONCURRENT_REQUESTS": 16,
    "CONCURRENT_ITEMS": 1,
    "SCHEDULER_PRIORITY_QUEUE": "scrapy.pqueues.ScrapyPriorityQueue",
    "SCHEDULER_MEMORY_QUEUE": "scrapy.squeues.FifoMemoryQueue",
    # Whatever these webs do not need is off: retries, redirects, cookies, statistics.
    "DOWNLOADER_MIDDLEWARES_BASE": _ROBOTS,
    "SPIDER_MIDDLEWARES_BASE": {},
    "EXTENSIONS_BASE": {},
    "STATS_CLASS": "scrapy.statscollectors.DummyStatsCollector",
    "WARN_ON_GENERATOR_RETURN_VALUE": False,
}

# It asks for gzip only with the middleware that also unpacks it.
GZIP = {
    "DOWNLOADER_MIDDLEWARES_BASE": _ROBOTS
    | {"scrapy.downloadermiddlewares.httpcompression.HttpCompressionMiddleware": 590}
}

WIDE = {"CONCURRENT_REQUESTS": 200}

# Here Scrapy needs its stock retries, and the queue that keeps a slow host from holding up the others.
_RETRYING = {
    "DOWNLOADER_MIDDLEWARES_BASE": _ROBOTS | {"scrapy.downloadermiddlewares.retry.RetryMiddleware": 550},
    "SCHEDULER_PRIORITY_QUEUE": "scrapy.pqueues.DownloaderAwarePriorityQueue",
}
_AUTOTHROTTLE = {"EXTENSIONS_BASE": {"scrapy.extensions.throttle.AutoThrottle": 0}, "AUTOTHROTTLE_ENABLED": True}
THROTTLED = {
    "no delay": _RETRYING,
    "AutoThrottle": _RETRYING | _AUTOTHROTTLE,
    "1 s delay": _RETRYING | {"DOWNLOAD_DELAY": 1},
}
