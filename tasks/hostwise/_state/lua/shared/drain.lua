-- include: schedule

-- Ends up to `limit` of a host's waiting URLs with one verdict, in one crawl or all. Returns how many.
local function drain(host, only_crawl, code, verdict, limit)
  local ended = 0
  for _, lane in ipairs(call('ZRANGE', P .. 'lanes:' .. host, 0, -1)) do
    local crawl = crawl_of(lane)
    if ended < limit and (only_crawl or crawl) == crawl then
      local ids = call('LPOP', P .. 'ready:' .. lane .. ':' .. host, limit - ended) or {}
      local deferred = call('ZPOPMIN', P .. 'later:' .. lane .. ':' .. host, limit - ended - #ids)
      for i = 1, #deferred, 2 do ids[#ids + 1] = deferred[i] end
      if #ids > 0 and crawl_state(crawl) ~= 'deleted' then
        local results = {}
        for i, id in ipairs(ids) do results[i] = {id, code, nil, verdict} end
        finish(crawl, results)
      end
      ended = ended + #ids
    end
  end
  shrink_backlog(host, ended)
  return ended
end
