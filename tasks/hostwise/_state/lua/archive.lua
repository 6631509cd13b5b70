-- Drops the head of a crawl's log, now that a file holds it.
-- ARGV: crawl, first position, how many, the file's description.  Returns 0 if another worker was quicker.
-- include: ledger
local crawl = ARGV[1]
if crawl_state(crawl) == 'deleted' or (call('HGET', P .. 'crawl:' .. crawl, 'archived') or '0') ~= ARGV[2] then
  -- A repeat of this very call must not make the caller delete its file.
  return call('ZSCORE', P .. 'segments:' .. crawl, ARGV[4]) and 1 or 0
end
call('ZADD', P .. 'segments:' .. crawl, ARGV[2], ARGV[4])
call('LTRIM', P .. 'log:' .. crawl, ARGV[3], -1)
count(crawl, 'archived', ARGV[3])
return 1
