-- Gives a URL that will not be queued a result, unless the crawl knows it already.
-- args: crawl, id, row, headers, code
-- include: ledger
if crawl_state(crawl) ~= 'deleted' and not seen_value(crawl, id) then
  keep_headers(crawl, id, headers)
  set_aside(crawl, id, code, row)
end
