-- Replaces or forgets a crawl's credentials for an origin, and empties their jar. Returns 'deleted', or 1 if it had any.
-- args: crawl, origin, record:optional
if call('EXISTS', P .. 'crawl:' .. crawl) == 0 then return 'deleted' end
local had_any = call('HDEL', P .. 'credentials:' .. crawl, origin)
call('DEL', P .. 'jar:' .. crawl .. ':' .. origin)
if record then call('HSET', P .. 'credentials:' .. crawl, origin, record) end
return had_any
