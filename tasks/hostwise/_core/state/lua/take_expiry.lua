-- Returns a crawl whose expiry is due in this store, or nil. It is given out again after `patience`.
-- Each store has a schedule of its own, because only its machines can delete its files.
-- args: store, patience:number
local due = P .. 'expiry_due:' .. store
if call('EXISTS', due) == 0 then
  if call('ZUNIONSTORE', due, 1, P .. 'keeping') == 0 then return end
  call('SADD', P .. 'stores', store)
end
call('EXPIRE', due, 86400)
for _, crawl in ipairs(call('ZRANGE', due, '-inf', now, 'BYSCORE', 'LIMIT', 0, 10)) do
  if call('ZSCORE', P .. 'keeping', crawl) then
    call('ZADD', due, now + patience, crawl)
    return crawl
  end
  call('ZREM', due, crawl)
end
