-- Lets a ticket wait for a URL, if that is waiting. Returns 'waiting', 'finished', 'deleted', or else 'kept out'.
-- args: crawl, id, ticket, waiter
-- include: seen
if crawl_state(crawl) == 'deleted' then return 'deleted' end
local stored = seen_value(crawl, id) or ''
if not is_waiting(stored) then return string.sub(stored, 1, 1) == FINISHED and 'finished' or 'kept out' end
call('SADD', P .. 'awaited:' .. crawl, id)
call('HSET', P .. 'waiters:' .. crawl .. ':' .. id, ticket, waiter)
return 'waiting'
