-- args: crawl
-- rest: ids
-- include: seen
return read_seen(crawl, ids)
