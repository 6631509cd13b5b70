-- include: schedule
-- include: ledger

-- Takes up to `limit` items off a lane, as far as its first block. Returns the ids, how many items that took, and the block.
local function take_ids(lane, host, limit)
  local ids = call('LRANGE', ready_key(lane, host), 0, limit - 1)
  local block, taken = cut_at_block(ids), #ids
  call('LTRIM', ready_key(lane, host), taken, -1)
  for i = call('EXISTS', left_key(lane, host)) * taken, 1, -1 do
    if has_left(lane, host, ids[i]) then table.remove(ids, i) end
  end
  local deferred = call('ZPOPMIN', later_key(lane, host), limit - taken)
  for i = 1, #deferred, 2 do ids[#ids + 1] = deferred[i] end
  return ids, taken + #deferred / 2, block
end

local function drain_lane(lane, host, code, verdict, limit)
  local crawl, results, news = crawl_of(lane), {}, code == 'D' and 'gone' or nil
  local ids, taken, block = take_ids(lane, host, limit)
  for i, stored in ipairs(#ids > 0 and call('HMGET', P .. 'urls:' .. crawl, unpack(ids)) or {}) do
    local former, _, start = parse(stored)
    local row = start and string.sub(stored, start) .. verdict
    if row then results[#results + 1] = {id = ids[i], code = code, row = row, former = former, news = news} end
  end
  shrink_backlog(host, #ids)
  if crawl_state(crawl) ~= 'deleted' then
    finish(crawl, results)
    return taken, block and describe_block(lane, host, block)
  end
  run_hooks(on_result, crawl, results)
  if block then shrink_backlog(host, tonumber((select(4, parse_block(call('LPOP', ready_key(lane, host))))))) end
  return taken + (block and 1 or 0)
end

-- Ends up to `limit` of a host's waiting URLs with one verdict, in one crawl or all. Returns how many items that took
-- off its lanes, whether any are left, and a block that must be brought back before it can go on.
local function drain(host, only_crawl, code, verdict, limit)
  local ended = 0
  for _, lane in ipairs(lanes_on(host, only_crawl)) do
    if ended >= limit then return ended, true end
    local taken, block = drain_lane(lane, host, code, verdict, limit - ended)
    ended = ended + taken
    if lane_due(lane, host) then return ended, true, block end
    forget_lane(lane, host)
    call('ZREM', P .. 'lanes:' .. host, lane)
    call('ZREM', P .. 'parked:' .. host, lane)
  end
  return ended, false
end
