-- include: schedule
-- include: ledger

-- Ends up to `limit` of a host's waiting URLs with one verdict, in one crawl or all. Returns how many.
local function drain(host, only_crawl, code, verdict, limit)
  local ended = 0
  for _, lane in ipairs(lanes_on(host, only_crawl)) do
    if ended >= limit then break end
    local crawl, room, results = crawl_of(lane), limit - ended, {}
    local ids = call('LPOP', ready_key(lane, host), room) or {}
    local deferred = call('ZPOPMIN', later_key(lane, host), room - #ids)
    for i = 1, #deferred, 2 do ids[#ids + 1] = deferred[i] end
    for i, stored in ipairs(#ids > 0 and call('HMGET', P .. 'urls:' .. crawl, unpack(ids)) or {}) do
      local former, _, start = parse(stored)
      local row = start and string.sub(stored, start) .. verdict
      if row then results[#results + 1] = {id = ids[i], code = code, row = row, former = former} end
    end
    if crawl_state(crawl) == 'deleted' then run_hooks(on_result, crawl, results) else finish(crawl, results) end
    if #ids < room then
      call('ZREM', P .. 'lanes:' .. host, lane)
      call('ZREM', P .. 'parked:' .. host, lane)
    end
    ended = ended + #ids
  end
  shrink_backlog(host, ended)
  return ended
end
