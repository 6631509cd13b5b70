-- Lets a ticket wait for a URL, if that is waiting. Returns 'waiting', 'finished', 'deleted', or else 'kept out'.
-- args: crawl, id, ticket, waiter
-- include: crawl
if crawl_state(crawl) == 'deleted' then return 'deleted' end
local kind = string.sub(call('HGET', P .. 'urls:' .. crawl, id) or '', 1, 1)
if kind ~= WAITING then return kind == FINISHED and 'finished' or 'kept out' end
call('SADD', P .. 'awaited:' .. crawl, id)
call('HSET', P .. 'waiters:' .. crawl .. ':' .. id, ticket, waiter)
return 'waiting'
