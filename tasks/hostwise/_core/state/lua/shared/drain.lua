-- include: schedule

-- Ends up to `limit` of a host's waiting URLs with one verdict, in one crawl or all. Returns how many.
local function drain(host, only_crawl, code, verdict, limit)
  local ended = 0
  for _, lane in ipairs(lanes_on(host, only_crawl)) do
    if ended >= limit then break end
    local crawl, room, endings = crawl_of(lane), limit - ended, {}
    local ids = call('LPOP', ready_key(lane, host), room) or {}
    local deferred = call('ZPOPMIN', later_key(lane, host), room - #ids)
    for i = 1, #deferred, 2 do ids[#ids + 1] = deferred[i] end
    for i, id in ipairs(ids) do endings[i] = {id = id, code = code, verdict = verdict} end
    local results = with_entries(crawl, endings)
    if crawl_state(crawl) == 'deleted' then tell_waiters(crawl, results) else finish(crawl, results) end
    if #ids < room then
      call('ZREM', P .. 'lanes:' .. host, lane)
      call('ZREM', P .. 'parked:' .. host, lane)
    end
    ended = ended + #ids
  end
  shrink_backlog(host, ended)
  return ended
end
