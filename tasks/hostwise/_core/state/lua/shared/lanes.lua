-- A host's work. A lane is one crawl's URLs of one priority, and is named <crawl>/<priority>.
-- Its ids stay in it while they are fetched, so a crash loses none. A lane that cannot run is parked, so finding the next
-- URL costs the same however many crawls share the host.
-- include: crawl

local function crawl_of(lane)
  return string.match(lane, '^[^/]+')
end

local function ready_key(lane, host)
  return P .. 'ready:' .. lane .. ':' .. host
end

local function later_key(lane, host)
  return P .. 'later:' .. lane .. ':' .. host
end

local function lane_rank(lane)
  return now - string.match(lane, '[^/]+$') * 2 ^ 42
end

local function lane_due(lane, host)
  if call('EXISTS', ready_key(lane, host)) == 1 then return now end
  return tonumber(call('ZRANGE', later_key(lane, host), 0, 0, 'WITHSCORES')[2])
end

local function lane_length(lane, host)
  return call('LLEN', ready_key(lane, host)) + call('ZCARD', later_key(lane, host))
end

local function activate(lane, host)
  call('ZREM', P .. 'parked:' .. host, lane)
  call('ZADD', P .. 'lanes:' .. host, 'NX', lane_rank(lane), lane)
end

-- The lane to serve now, if any, and whether others wait behind it. Parks or drops those that it passes.
local function first_lane(host)
  local lanes, parked = P .. 'lanes:' .. host, P .. 'parked:' .. host
  for _, lane in ipairs(call('ZRANGE', parked, '-inf', now, 'BYSCORE')) do activate(lane, host) end
  while true do
    local lane, behind = unpack(call('ZRANGE', lanes, 0, 1))
    if not lane then return nil end
    local due, is_open = lane_due(lane, host), crawl_state(crawl_of(lane)) == 'open'
    if is_open and due and due <= now then return lane, behind ~= nil end
    call('ZREM', lanes, lane)
    if due then call('ZADD', parked, is_open and due or '+inf', lane) end
  end
end

-- One crawl's lanes on a host, or with no crawl all of them. This reads every name, so it is not for each page.
local function lanes_on(host, crawl)
  local found, is_found = {}, {}
  for _, key in ipairs({P .. 'lanes:' .. host, P .. 'parked:' .. host}) do
    local cursor, page = '0', nil
    repeat
      cursor, page = unpack(call('ZSCAN', key, cursor, 'MATCH', (crawl or '*') .. '/*', 'COUNT', 10000))
      for i = 1, #page, 2 do
        if not is_found[page[i]] then found[#found + 1], is_found[page[i]] = page[i], true end
      end
    until cursor == '0'
  end
  return found
end

-- Takes a URL out of a lane. Returns whether it was there, and its not-before time if it had one.
local function take_from_lane(lane, host, id)
  local not_before = call('ZSCORE', later_key(lane, host), id)
  if not_before then return call('ZREM', later_key(lane, host), id) == 1, tonumber(not_before) end
  return call('LREM', ready_key(lane, host), 1, id) == 1
end

local function put_in_lane(lane, host, id, not_before)
  if not_before then
    call('ZADD', later_key(lane, host), not_before, id)
  else
    call('RPUSH', ready_key(lane, host), id)
  end
  activate(lane, host)
end

local function shrink_backlog(host, by)
  if by > 0 and tonumber(call('ZINCRBY', P .. 'backlog', -by, host)) <= 0 then call('ZREM', P .. 'backlog', host) end
end
