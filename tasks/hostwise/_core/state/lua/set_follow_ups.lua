-- While a slice has work left on a crawl as a whole, the crawl is not finished. Runs on the first partition.
-- args: crawl, number:number
-- include: reserve
-- include: ledger
if crawl_state(crawl) == 'deleted' then return end
call('HSET', P .. 'crawl:' .. crawl, 'follow_ups', number)
take_stock(crawl)
