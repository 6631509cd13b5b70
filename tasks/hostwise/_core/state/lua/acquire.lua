-- Starts a turn: trades a host's live wake-up for its lease. Returns 'stale', 'not due', 'no room', or what
-- `grant_lease` does. The worker has `room` for 'all' hosts, only for 'urgent' ones, or for 'none'.
-- args: host, generation, token, duration:number, room
-- include: lease
local live_generation, eta, lease, place = unpack(call('HMGET', P .. 'host:' .. host, 'generation', 'eta', 'lease', 'place'))

-- Our own token means that the reply to an earlier try was lost.
if lease ~= token then
  if live_generation ~= generation then return 'stale' end
  -- Redis refuses a script's first write when it is out of memory, so no turn starts that could not commit.
  call('HINCRBY', P .. 'totals', 'wakeups', 1)
  local due = next_due(host)
  if due and due > now and due <= tonumber(eta) then
    -- The receiver's clock is fast. A new ETA would come early again, so resend without one when it is time.
    call('ZADD', P .. 'resend', due, host)
    return 'not due'
  end
  forget_wakeup(host)
  if not due or due > now then
    schedule(host)
    return 'not due'
  end
  place = tonumber(place)
  if room == 'none' or room == 'urgent' and not (place and place < 0 or is_ticket_lane(first_lane(host))) then
    if place then call('ZADD', RUNNABLE, place, host) end
    schedule(host)
    return 'no room'
  end
end
return grant_lease(host, token, duration)
