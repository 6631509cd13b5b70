-- args: crawl
-- include: rows
return {count_rows(crawl)}
