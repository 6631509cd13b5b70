-- Moves the values of finished requests to buckets, once their rows are in a file.
-- args: crawl
-- rest: ids
-- include: reserve
-- include: buckets
if crawl_state(crawl) == 'deleted' then return end
local finished, pointers = {}, {}
for i, stored in ipairs(call('HMGET', P .. 'urls:' .. crawl, unpack(ids))) do
  if stored and not is_waiting(stored) then finished[#finished + 1], pointers[#pointers + 1] = ids[i], stored end
end
move_to_buckets(crawl, finished, pointers)
