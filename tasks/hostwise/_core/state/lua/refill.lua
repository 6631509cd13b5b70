-- Brings the first requests of a block back to its lane, if it is still at the head. With none, its file is lost, and it
-- is dropped. Returns 1 if its file is no longer needed.
-- args: lane, host, block
-- rest: requests(id, half)
-- include: reserve
-- include: lanes
local crawl, ready = crawl_of(lane), ready_key(lane, host)
if crawl_state(crawl) == 'deleted' or call('LINDEX', ready, 0) ~= block then return 0 end
local file, offset, length, size = parse_block(block)
local left = #requests > 0 and size - #requests or 0
if left > 0 then call('LSET', ready, 0, block_of(file, offset, length, left)) else call('LPOP', ready) end
call('HINCRBY', P .. 'crawl:' .. crawl, 'in_blocks', math.max(left - 1, 0) - (size - 1))
if #requests == 0 then
  shrink_backlog(host, tonumber(size))
  return 0
end

local ids, restored = {}, {}
for i, request in ipairs(requests) do ids[#requests + 1 - i] = request.id end
for i, stored in ipairs(read_seen(crawl, ids)) do
  -- A request whose value no longer names this file has been edited since, and has its entry in Redis already.
  if overflow_file_in(stored) == file then
    local former, priority = parse(stored)
    restored[#restored + 1], restored[#restored + 2] = ids[i], WAITING .. priority .. former .. requests[#ids + 1 - i].half
  end
end
if #restored > 0 then call('HSET', P .. 'urls:' .. crawl, unpack(restored)) end
call('LPUSH', ready, unpack(ids))
if left > 0 or call('HINCRBY', P .. 'overflow:' .. crawl, 'blocks ' .. file, -1) > 0 then return 0 end
return math.min(call('HDEL', P .. 'overflow:' .. crawl, file, 'blocks ' .. file), 1)
