-- include: schedule
-- include: marks

local function marks_of(ids)
  if call('EXISTS', P .. 'dead', P .. 'quarantine') == 0 then return string.rep('-', #ids) end
  local letters = {}
  for i, id in ipairs(ids) do
    letters[i] = marked_until('quarantine', id) and 'Q' or call('HEXISTS', P .. 'dead', id) == 1 and 'D' or '-'
  end
  return table.concat(letters)
end

-- Shows a turn the host's next URLs, all of one lane, and leaves them queued. Returns {} if none is ready,
-- 'closed' if the turn should stop to expire a closed crawl's URLs,
-- else {lane, the crawl's revision, ids, entries, one letter a URL: D dead, Q quarantined, - neither,
-- now if the host's gate is open, else 0}.
local function peek(host, wanted, is_solo)
  local lanes = call('ZRANGE', P .. 'lanes:' .. host, 0, -1)
  for _, lane in ipairs(#lanes > 1 and lanes or {}) do
    if crawl_state(crawl_of(lane)) == 'closed' and lane_due(lane, host) then return 'closed' end
  end
  for _, lane in ipairs(lanes) do
    local crawl = crawl_of(lane)
    local state, revision = crawl_state(crawl)
    if state == 'open' then
      local ready, later = P .. 'ready:' .. lane .. ':' .. host, P .. 'later:' .. lane .. ':' .. host
      local ripe = call('ZRANGE', later, '-inf', now, 'BYSCORE', 'LIMIT', 0, 500)
      if #ripe > 0 then
        call('ZREMRANGEBYRANK', later, 0, #ripe - 1)
        call('RPUSH', ready, unpack(ripe))
      end

      local ids = call('LRANGE', ready, 0, is_solo and 0 or wanted - 1)
      if #ids > 0 then
        if #lanes > 1 then call('ZADD', P .. 'lanes:' .. host, lane_rank(lane), lane) end
        if is_solo then call('HSET', P .. 'host:' .. host, 'suspect', crawl .. ':' .. ids[1]) end
        local entries = call('HMGET', P .. 'urls:' .. crawl, unpack(ids))
        return {lane, revision, ids, entries, marks_of(ids), gate_opens(host) <= now and now or 0}
      end
    end
  end
  return {}
end
