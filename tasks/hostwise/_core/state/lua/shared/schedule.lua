-- A host's place in the schedule.
-- host:<host>  hash: lease, commit (the last one made), generation, eta, resends, in_line_until, notes, solo, suspect
-- A host with work that can run is in exactly one of
--   due       by the time when it may be fetched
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
  call('HDEL', P .. 'host:' .. host, 'generation', 'eta', 'resends')
  call('ZREM', P .. 'woken', host)
  call('ZREM', UNCAPPED, host)
  call('ZREM', P .. 'resend', host)
end

-- Returns true if the host now needs a wake-up.
local function schedule(host)
  local lease, eta, in_line_until = unpack(call('HMGET', P .. 'host:' .. host, 'lease', 'eta', 'in_line_until'))
  if lease then return false end
  local due = next_due(host)
  due = due and math.max(due, tonumber(in_line_until) or 0)
  if eta then
    if due and tonumber(eta) <= due then return false end
    forget_wakeup(host)
  end
  if not due then
    call('ZREM', P .. 'due', host)
    if call('EXISTS', P .. 'parked:' .. host) == 0 then call('DEL', P .. 'host:' .. host) end
    return false
  end
  -- A host that is already overdue keeps its place in line.
  if due <= now then call('ZADD', P .. 'due', 'LT', due, host) else call('ZADD', P .. 'due', due, host) end
  return true
end

local function holds_lease(host, token)
  return call('HGET', P .. 'host:' .. host, 'lease') == token
end

-- Hosts that are being fetched, or could be now. A blocked host counts for nothing, whatever its backlog.
local function demand()
  return call('ZCARD', P .. 'leases') + call('ZCOUNT', P .. 'due', '-inf', now)
    + call('ZCOUNT', P .. 'woken', '-inf', now) + call('ZCOUNT', UNCAPPED, '-inf', now)
end
