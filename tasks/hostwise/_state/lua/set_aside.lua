-- Gives a URL that will not be queued a result, unless the crawl knows it already.
-- ARGV: crawl, id, entry, outcome code, verdict.
-- include: ledger
local crawl, id = ARGV[1], ARGV[2]
if crawl_state(crawl) ~= 'deleted' and call('HEXISTS', P .. 'urls:' .. crawl, id) == 0 then
  log_results(crawl, 'S', {{id, ARGV[4], ARGV[3], ARGV[5]}})
end
