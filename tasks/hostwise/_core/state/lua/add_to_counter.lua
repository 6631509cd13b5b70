-- Returns the counter's new value, or nil if the crawl is deleted.
-- args: crawl, counter, by:number
-- include: reserve
-- include: crawl
if crawl_state(crawl) ~= 'deleted' then return call('HINCRBY', P .. 'crawl:' .. crawl, counter, by) end
