-- expiring:<host>  set of the closed crawls whose URLs on this host wait for its turn to end them
-- include: schedule
-- include: marks

-- For each id, one letter of `Marked` in leases.py.
local function marks_of(ids)
  local QUARANTINED, DEAD, UNMARKED = 'Q', 'D', '-'
  if call('EXISTS', P .. 'dead', P .. 'quarantine') == 0 then return string.rep(UNMARKED, #ids) end
  local letters = {}
  for i, id in ipairs(ids) do
    letters[i] = marked_until('quarantine', id) and QUARANTINED
      or call('HEXISTS', P .. 'dead', id) == 1 and DEAD or UNMARKED
  end
  return table.concat(letters)
end

-- Shows a turn the host's next URLs, all of one lane, and leaves them queued. Returns {} if none is ready,
-- 'closed' if the turn should stop to expire a closed crawl's URLs, or else {lane, the crawl's revision, ids, values
-- from urls:<crawl>, marks, for each 1 if it has a ticket (or {} if none has), and now if the host's gate is open,
-- or else 0}.
local function peek(host, wanted, is_solo)
  if call('EXISTS', P .. 'expiring:' .. host) == 1 then return 'closed' end
  local lane, has_rivals = first_lane(host)
  if not lane then return {} end

  local crawl, ready, later = crawl_of(lane), ready_key(lane, host), later_key(lane, host)
  local ripe = call('ZRANGE', later, '-inf', now, 'BYSCORE', 'LIMIT', 0, 500)
  if #ripe > 0 then
    call('ZREMRANGEBYRANK', later, 0, #ripe - 1)
    call('RPUSH', ready, unpack(ripe))
  end
  local ids = call('LRANGE', ready, 0, is_solo and 0 or wanted - 1)
  local entries = call('HMGET', P .. 'urls:' .. crawl, unpack(ids))
  for i, stored in ipairs(entries) do
    -- Only damaged state queues a URL that is not waiting. It must not hold up the host.
    if not stored or string.sub(stored, 1, 1) ~= WAITING then
      shrink_backlog(host, call('LREM', ready, 1, ids[i]))
      return peek(host, wanted, is_solo)
    end
  end

  if has_rivals then call('ZADD', P .. 'lanes:' .. host, lane_rank(lane), lane) end
  if is_solo then call('HSET', P .. 'host:' .. host, 'suspect', crawl .. ':' .. ids[1]) end
  local awaited = P .. 'awaited:' .. crawl
  return {
    lane, select(2, crawl_state(crawl)), ids, entries, marks_of(ids),
    call('EXISTS', awaited) == 1 and call('SMISMEMBER', awaited, unpack(ids)) or {},
    gate_opens(host) <= now and now or 0,
  }
end
