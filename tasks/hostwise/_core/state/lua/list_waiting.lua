-- Returns {crawl, ids} for each of a host's lanes, with `most` ids in all, from the heads of the queues.
-- args: host, most:number
-- include: lanes
local found = {}
local function take(lane, command, key)
  local ids = most > 0 and call(command, key, 0, most - 1) or {}
  if #ids > 0 then found[#found + 1], most = {crawl_of(lane), ids}, most - #ids end
end
for _, lane in ipairs(lanes_on(host)) do
  take(lane, 'LRANGE', ready_key(lane, host))
  take(lane, 'ZRANGE', later_key(lane, host))
end
return found
