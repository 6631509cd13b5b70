-- include: schedule
-- include: ledger

-- Ends up to `limit` of a host's waiting URLs with one verdict, in one crawl or all. Returns how many places that
-- took out of its lanes.
local function drain(host, only_crawl, code, verdict, limit)
  local ended = 0
  for _, lane in ipairs(lanes_on(host, only_crawl)) do
    if ended >= limit then break end
    local crawl, room, results = crawl_of(lane), limit - ended, {}
    local ids = call('LPOP', ready_key(lane, host), room) or {}
    local popped, has_any_left = #ids, call('EXISTS', left_key(lane, host)) == 1
    for i = has_any_left and popped or 0, 1, -1 do
      if has_left(lane, host, ids[i]) then table.remove(ids, i) end
    end
    local deferred = call('ZPOPMIN', later_key(lane, host), room - popped)
    popped = popped + #deferred / 2
    for i = 1, #deferred, 2 do ids[#ids + 1] = deferred[i] end
    for i, stored in ipairs(#ids > 0 and call('HMGET', P .. 'urls:' .. crawl, unpack(ids)) or {}) do
      local former, _, start = parse(stored)
      local row = start and string.sub(stored, start) .. verdict
      if row then results[#results + 1] = {id = ids[i], code = code, row = row, former = former} end
    end
    if crawl_state(crawl) == 'deleted' then run_hooks(on_result, crawl, results) else finish(crawl, results) end
    if popped < room then
      call('DEL', left_key(lane, host))
      call('ZREM', P .. 'lanes:' .. host, lane)
      call('ZREM', P .. 'parked:' .. host, lane)
    end
    shrink_backlog(host, #ids)
    ended = ended + popped
  end
  return ended
end
