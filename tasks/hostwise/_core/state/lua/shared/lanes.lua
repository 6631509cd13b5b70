-- A host's work. A lane is one crawl's URLs of one priority, and is named <crawl>/<priority>.
-- Its ids stay in it while they are fetched, so a crash loses none. A lane that cannot run is parked, so finding the next
-- URL costs the same however many crawls share the host.
-- In a lane's list, a block can stand for ids whose entries have overflowed to a file.
-- include: seen

local function crawl_of(lane)
  return string.match(lane, '^[^/]+')
end

-- A request that someone waits for is queued at its priority plus this, which is above every plain one.
local TICKET_BOOST = 2001

local function is_ticket_priority(priority)
  return tonumber(priority) > TICKET_BOOST / 2
end

local function is_ticket_lane(lane)
  return is_ticket_priority(string.match(lane, '[^/]+$'))
end

local function ready_key(lane, host)
  return P .. 'ready:' .. lane .. ':' .. host
end

local function later_key(lane, host)
  return P .. 'later:' .. lane .. ':' .. host
end

local function left_key(lane, host)
  return P .. 'left:' .. lane .. ':' .. host
end

local function block_of(file, offset, length, size)
  return string.format('block %d %d %d %d', file, offset, length, size)
end

-- Returns its file, its place there, and how many of its ids, from the last one back, it still stands for.
-- For an id, which has 12 bytes, it returns nothing.
local function parse_block(item)
  if #item > 12 then return string.match(item, '^block (%d+) (%d+) (%d+) (%d+)$') end
end

-- What overflow.py needs to bring a block back.
local function describe_block(lane, host, block)
  return {lane, host, block, call('HGET', P .. 'overflow:' .. crawl_of(lane), (parse_block(block)))}
end

-- Cuts a list of a lane's items off at the first block, and returns that.
local function cut_at_block(items)
  for i, item in ipairs(items) do
    if parse_block(item) then
      for j = #items, i, -1 do items[j] = nil end
      return item
    end
  end
end

local function forget_lane(lane, host)
  call('DEL', left_key(lane, host))
  call('ZREM', P .. 'tails', lane .. ':' .. host)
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
local function first_lane(host, passes_tickets)
  local lanes, parked = P .. 'lanes:' .. host, P .. 'parked:' .. host
  for _, lane in ipairs(call('ZRANGE', parked, '-inf', now, 'BYSCORE')) do activate(lane, host) end
  while true do
    local from = passes_tickets and now - TICKET_BOOST / 2 * 2 ^ 42 or '-inf'
    local lane, behind = unpack(call('ZRANGE', lanes, from, '+inf', 'BYSCORE', 'LIMIT', 0, 2))
    if not lane then return nil end
    local due, is_open = lane_due(lane, host), crawl_state(crawl_of(lane)) == 'open'
    if is_open and due and due <= now then return lane, behind ~= nil end
    call('ZREM', lanes, lane)
    if due then call('ZADD', parked, is_open and due or '+inf', lane) else forget_lane(lane, host) end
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

-- Takes a URL out of the lane that it is in. Returns its not-before time if it had one.
-- Finding it in a long list would cost too much, so it is noted as having left, and is dropped when it comes up.
local function take_from_lane(lane, host, id)
  local not_before = call('ZSCORE', later_key(lane, host), id)
  if not_before then
    call('ZREM', later_key(lane, host), id)
  elseif call('LPOS', ready_key(lane, host), id, 'MAXLEN', 300) then
    call('LREM', ready_key(lane, host), 1, id)
  else
    call('HINCRBY', left_key(lane, host), id, 1)
  end
  return tonumber(not_before)
end

-- Says whether an id that has come up in a lane has left it, and if so forgets that.
local function has_left(lane, host, id)
  local times = call('HGET', left_key(lane, host), id)
  if times == '1' then call('HDEL', left_key(lane, host), id) elseif times then call('HINCRBY', left_key(lane, host), id, -1) end
  return times
end

local function put_in_lane(lane, host, id, not_before)
  if not_before then
    call('ZADD', later_key(lane, host), not_before, id)
  else
    call('RPUSH', ready_key(lane, host), id)
  end
  activate(lane, host)
end

-- Moves a waiting URL to the lane of another priority. The caller changes its value.
local function change_lane(crawl, host, id, old_priority, priority)
  put_in_lane(crawl .. '/' .. priority, host, id, take_from_lane(crawl .. '/' .. old_priority, host, id))
end

local function shrink_backlog(host, by)
  if by > 0 and tonumber(call('ZINCRBY', P .. 'backlog', -by, host)) <= 0 then call('ZREM', P .. 'backlog', host) end
end
