-- args: crawl:optional, id, record, duration:number
-- include: marks
if not crawl or call('EXISTS', P .. 'crawl:' .. crawl) == 1 then put_in_quarantine(crawl, id, record, duration) end
