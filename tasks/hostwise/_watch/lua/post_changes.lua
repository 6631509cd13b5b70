-- Posts the callbacks of a crawl's `on_change`, unless another worker has done so. Runs on the deployment's keys.
-- on_change:<crawl>  hash: callbacks, and cursor, which is that of the last change that was posted
-- args: crawl, after, cursor
-- rest: callbacks(address, item)
-- include: callbacks
local key = P .. 'on_change:' .. crawl
if call('HGET', key, 'cursor') ~= after then return end
call('HSET', key, 'cursor', cursor)
for _, callback in ipairs(callbacks) do post_callback(callback.address, callback.item) end
