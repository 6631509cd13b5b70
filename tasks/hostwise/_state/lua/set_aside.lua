-- Gives a URL that will not be queued a result, unless the crawl knows it already.
-- args: crawl, id, entry, code, verdict
-- include: ledger
if crawl_state(crawl) ~= 'deleted' and call('HEXISTS', P .. 'urls:' .. crawl, id) == 0 then
  set_aside(crawl, {{id = id, code = code, entry = entry, verdict = verdict}})
end
