"""`Crawler` and `Crawl`, which the command and the console use too."""
