-- Posts a crawl's `on_finished`, unless this end of its work was reported already. Runs on the deployment's keys.
-- on_finished:<crawl>  hash: callbacks, and reported, the crawl's count of `idled` at the last end
-- args: crawl, idled:number
-- rest: callbacks(address, item)
-- include: reserve
-- include: callbacks
local key = P .. 'on_finished:' .. crawl
local is_wanted, reported = unpack(call('HMGET', key, 'callbacks', 'reported'))
if not is_wanted or idled <= (tonumber(reported) or 0) then return end
call('HSET', key, 'reported', idled)
for _, callback in ipairs(callbacks) do post_callback(callback.address, callback.item) end
