-- Keeps the results before `position` as they are from now on, because they are about to be copied to a file.
-- args: crawl, position:number
-- include: ledger
local key = P .. 'crawl:' .. crawl
if crawl_state(crawl) ~= 'deleted' and position > (tonumber(call('HGET', key, 'frozen')) or 0) then
  call('HSET', key, 'frozen', position)
end
