-- Drops the head of a crawl's log, now that a file holds it. Returns 0 if another worker was quicker.
-- args: crawl, first, number:number, segment
-- include: ledger
if crawl_state(crawl) == 'deleted' or (call('HGET', P .. 'crawl:' .. crawl, 'archived') or '0') ~= first then
  -- A repeat of this very call must not make the caller delete its file.
  return call('ZSCORE', P .. 'segments:' .. crawl, segment) and 1 or 0
end
call('ZADD', P .. 'segments:' .. crawl, first, segment)
call('LTRIM', P .. 'log:' .. crawl, number, -1)
count(crawl, 'archived', number)
return 1
