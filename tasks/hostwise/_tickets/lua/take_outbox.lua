-- Returns up to `limit` items of the outbox. Unless they are removed, they are given out again after `patience`.
-- args: limit:number, patience:number
-- include: reserve
local items = call('ZRANGE', P .. 'outbox', '-inf', now, 'BYSCORE', 'LIMIT', 0, limit)
for _, item in ipairs(items) do call('ZADD', P .. 'outbox', now + patience, item) end
return items
