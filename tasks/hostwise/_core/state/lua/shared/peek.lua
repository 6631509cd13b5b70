-- include: schedule
-- include: marks

-- For each id, 1 if it is in the set, or {} if none is.
local function members_among(key, ids)
  return call('EXISTS', key) == 1 and call('SMISMEMBER', key, unpack(ids)) or {}
end

local function marked_among(crawl, ids)
  local has_mark, marked = mark_finder(crawl), {}
  for i, id in ipairs(ids) do marked[i] = has_mark(id) and '1' or '0' end
  return table.concat(marked)
end

local MOST_TICKETS_IN_A_ROW = 4

-- Tickets go first, but after a few in a row the host's other work gets one start. Returns what `first_lane` does, and
-- true if this is that start.
local function lane_to_serve(host)
  local lane, has_rivals = first_lane(host)
  if not (lane and has_rivals and is_ticket_lane(lane)) then return lane, has_rivals end
  local key = P .. 'host:' .. host
  local other = call('HINCRBY', key, 'tickets_in_a_row', 1) > MOST_TICKETS_IN_A_ROW and first_lane(host, true)
  return other or lane, true, other
end

-- The first items of a lane, without the ids that have left it.
local function head_of(lane, host, wanted)
  local ready = ready_key(lane, host)
  if call('EXISTS', left_key(lane, host)) == 0 then return call('LRANGE', ready, 0, wanted - 1) end
  local items = {}
  repeat
    local item = call('LINDEX', ready, #items)
    if item and has_left(lane, host, item) then call('LREM', ready, 1, item) else items[#items + 1] = item or nil end
  until not item or #items == wanted or parse_block(item)
  return items
end

-- Shows a turn the host's next URLs, all of one lane, and leaves them queued. Returns {} if none is ready,
-- 'closed' if the turn should stop to expire a closed crawl's URLs, {a block} if that must be brought back first, or
-- else {lane, the crawl's revision, ids, their values, which have marks, which have tickets, which have been sent,
-- now if the host's gate is open or else 0, and 1 if they go even before a ticket}.
local function peek(host, wanted, is_solo)
  if call('EXISTS', P .. 'expiring:' .. host) == 1 then return 'closed' end
  local lane, has_rivals, is_owed = lane_to_serve(host)
  if not lane then return {} end

  local crawl, ready, later = crawl_of(lane), ready_key(lane, host), later_key(lane, host)
  local ripe = call('ZRANGE', later, '-inf', now, 'BYSCORE', 'LIMIT', 0, 500)
  if #ripe > 0 then
    call('ZREMRANGEBYRANK', later, 0, #ripe - 1)
    call('RPUSH', ready, unpack(ripe))
  end
  local ids = head_of(lane, host, (is_solo or is_owed) and 1 or wanted)
  local block = cut_at_block(ids)
  if #ids == 0 then return block and {describe_block(lane, host, block)} or peek(host, wanted, is_solo) end
  if is_owed then call('HSET', P .. 'host:' .. host, 'tickets_in_a_row', 0) end
  local entries = call('HMGET', P .. 'urls:' .. crawl, unpack(ids))
  for i, stored in ipairs(entries) do
    -- Only damaged state queues a URL that is not waiting. It must not hold up the host.
    if not is_waiting(stored) then
      shrink_backlog(host, call('LREM', ready, 1, ids[i]))
      return peek(host, wanted, is_solo)
    end
  end

  if has_rivals then call('ZADD', P .. 'lanes:' .. host, lane_rank(lane), lane) end
  if is_solo then call('HSET', P .. 'host:' .. host, 'suspect', crawl .. ':' .. ids[1]) end
  return {
    lane, select(2, crawl_state(crawl)), ids, entries, marked_among(crawl, ids),
    members_among(P .. 'awaited:' .. crawl, ids), members_among(P .. 'sent:' .. crawl, ids),
    gate_opens(host) <= now and now or 0, (is_owed or is_ticket_lane(lane)) and 1 or 0,
  }
end
