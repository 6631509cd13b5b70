-- A host's place in the schedule.
-- host:<host>  hash: lease, commit (the last one made), generation, eta, resends, in_line_until, notes, solo, suspect,
--              flow, place and lined_up_at (in `runnable`), tickets_in_a_row
-- A host with work that can run is in exactly one of
--   due       by the time when it may be fetched, while that is still to come
--   runnable  by its place in the line for slots
--   woken     by the ETA of its one live wake-up (and in `resend`, by when to send that again)
--   UNCAPPED  the same, for a host whose wake-up does not count against the partition's cap
--   leases    by the end of its lease
-- include: gate
-- include: lanes

local UNCAPPED = P .. 'woken_uncapped'

-- When the host's next URL may be fetched, or nil.
local function next_due(host)
  local earliest = first_lane(host) and now
    or tonumber(call('ZRANGE', P .. 'parked:' .. host, '-inf', '(+inf', 'BYSCORE', 'LIMIT', 0, 1, 'WITHSCORES')[2])
  return earliest and math.max(earliest, gate_opens(host))
end

local function forget_wakeup(host)
  call('HDEL', P .. 'host:' .. host, 'generation', 'eta', 'resends', 'place')
  call('ZREM', P .. 'woken', host)
  call('ZREM', UNCAPPED, host)
  call('ZREM', P .. 'resend', host)
end

-- The line for slots is start-time fair queueing. A flow is a crawl's tickets, or the rest of its work. Each host of a
-- flow stands one step behind the flow's last, and no further forward than the place that is being served. So a crawl
-- with a million hosts takes turns with a crawl of one. If a flow has nothing in line, its next host goes to the very front,
-- with a place below zero. Only a few hosts may stand there, so a flood of new flows has to queue like the rest.
local RUNNABLE, FLOWS = P .. 'runnable', P .. 'flows'
local TICKETS = {step = 0.25, front = -2 ^ 44, most_in_front = 4}
local BULK = {step = 1, front = -2 ^ 43, most_in_front = 2}

local function line_up(host, lane)
  local kind = is_ticket_lane(lane) and TICKETS or BULK
  local flow = crawl_of(lane) .. (kind == TICKETS and ' tickets' or '')
  local served, last = unpack(call('ZMSCORE', FLOWS, 'served', flow))
  served, last = tonumber(served) or 0, tonumber(last) or 0
  local place = math.max(last, served) + kind.step
  if last <= served and (kind == TICKETS or call('EXISTS', RUNNABLE) == 1)
    and call('ZCOUNT', RUNNABLE, kind.front, kind.front + 2 ^ 42) < kind.most_in_front then
    place = kind.front + now
  end
  if call('ZADD', RUNNABLE, 'LT', 'CH', place, host) == 1 then
    call('HSET', P .. 'host:' .. host, 'flow', flow, 'lined_up_at', now)
    if place > 0 then call('ZADD', FLOWS, place, flow) end
  end
end

local function leave_line(host, place)
  call('ZREM', RUNNABLE, host)
  if call('EXISTS', RUNNABLE) == 0 then
    call('DEL', FLOWS)
  elseif place > 0 then
    call('ZADD', FLOWS, 'GT', place, 'served')
  end
end

-- Returns true if the host now needs a wake-up. `new_lane` has just got work, which may earn the host a better place.
local function schedule(host, new_lane)
  local lease, eta, in_line_until = unpack(call('HMGET', P .. 'host:' .. host, 'lease', 'eta', 'in_line_until'))
  if lease then return false end
  local due = next_due(host)
  due = due and math.max(due, tonumber(in_line_until) or 0)
  if eta then
    if due and tonumber(eta) <= due then return false end
    forget_wakeup(host)
  end
  if due and due <= now then
    call('ZREM', P .. 'due', host)
    line_up(host, new_lane and lane_due(new_lane, host) == now and new_lane or first_lane(host))
    return true
  end
  if call('ZSCORE', RUNNABLE, host) then leave_line(host, 0) end
  if due then
    call('ZADD', P .. 'due', due, host)
  else
    call('ZREM', P .. 'due', host)
    if call('EXISTS', P .. 'parked:' .. host) == 0 then call('DEL', P .. 'host:' .. host) end
  end
  return due and true or false
end

-- Takes the first host out of the line, if its place is below `before` and it can still be fetched now.
local function next_in_line(before)
  for _ = 1, 100 do
    local host, place = unpack(call('ZRANGE', RUNNABLE, '-inf', before, 'BYSCORE', 'LIMIT', 0, 1, 'WITHSCORES'))
    if not host then return end
    leave_line(host, tonumber(place))
    if (next_due(host) or math.huge) <= now then return host, place end
    schedule(host)
  end
end

local function holds_lease(host, token)
  return call('HGET', P .. 'host:' .. host, 'lease') == token
end

-- Hosts that are being fetched, or could be now. A blocked host counts for nothing, whatever its backlog.
local function demand()
  return call('ZCARD', P .. 'leases') + call('ZCARD', RUNNABLE) + call('ZCOUNT', P .. 'due', '-inf', now)
    + call('ZCOUNT', P .. 'woken', '-inf', now) + call('ZCOUNT', UNCAPPED, '-inf', now)
end
