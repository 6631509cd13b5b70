-- A host's work, and its place in the schedule. A lane is one crawl's URLs of one priority: <crawl>/<priority>.
-- lanes:<host>         sorted set of lanes, by priority and then least recently served
-- ready:<lane>:<host>  list of URL ids. They stay in it while being fetched, so a crash loses none.
-- later:<lane>:<host>  sorted set of URL ids, by not-before time
-- host:<host>          hash: lease, generation, eta, resends, notes, solo, suspect
-- hosts:<crawl>        set of the hosts on which the crawl may have work
-- backlog              sorted set of hosts, by waiting URLs
-- A host with work that can run is in exactly one of
--   due     by the time when it may be fetched
--   woken   by the ETA of its one live wake-up (and in `resend`, by when to send that again)
--   woken_aside  the same, for a host with a queue of its own, which the cap on wake-ups does not count
--   leases  by the end of its lease
-- include: gate
-- include: ledger

local function crawl_of(lane)
  return string.match(lane, '^[^/]+')
end

local function lane_rank(lane)
  return now - string.match(lane, '[^/]+$') * 2 ^ 42
end

local function lane_due(lane, host)
  if call('EXISTS', P .. 'ready:' .. lane .. ':' .. host) == 1 then return now end
  return tonumber(call('ZRANGE', P .. 'later:' .. lane .. ':' .. host, 0, 0, 'WITHSCORES')[2])
end

-- When the host's next URL may be fetched, or nil. Drops empty lanes on the way.
local function next_due(host, only_crawl)
  local earliest
  for _, lane in ipairs(call('ZRANGE', P .. 'lanes:' .. host, 0, -1)) do
    local due = lane_due(lane, host)
    if not due then
      call('ZREM', P .. 'lanes:' .. host, lane)
    elseif (only_crawl or crawl_of(lane)) == crawl_of(lane) and crawl_state(crawl_of(lane)) == 'open' then
      earliest = math.min(due, earliest or due)
      if earliest <= now then break end
    end
  end
  return earliest and math.max(earliest, gate_opens(host), now)
end

local function forget_wakeup(host)
  call('HDEL', P .. 'host:' .. host, 'generation', 'eta', 'resends')
  call('ZREM', P .. 'woken', host)
  call('ZREM', P .. 'woken_aside', host)
  call('ZREM', P .. 'resend', host)
end

-- Returns true if the host now needs a wake-up.
local function schedule(host)
  local state = call('HMGET', P .. 'host:' .. host, 'lease', 'eta')
  if state[1] then return false end
  local due = next_due(host)
  if state[2] then
    if due and tonumber(state[2]) <= due then return false end
    forget_wakeup(host)
  end
  if not due then
    call('ZREM', P .. 'due', host)
    if call('EXISTS', P .. 'lanes:' .. host) == 0 then call('DEL', P .. 'host:' .. host) end
    return false
  end
  -- A host that is already overdue keeps its place in line.
  if due <= now then call('ZADD', P .. 'due', 'LT', due, host) else call('ZADD', P .. 'due', due, host) end
  return true
end

local function shrink_backlog(host, by)
  if by > 0 and tonumber(call('ZINCRBY', P .. 'backlog', -by, host)) <= 0 then call('ZREM', P .. 'backlog', host) end
end

local function holds_lease(host, token)
  return call('HGET', P .. 'host:' .. host, 'lease') == token
end
