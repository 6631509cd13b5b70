-- Starts a turn: trades a host's live wake-up for its lease. Returns 'stale', 'not due', or what `grant_lease` does.
-- args: host, generation, token, duration:number
-- include: lease
local live_generation, eta, lease = unpack(call('HMGET', P .. 'host:' .. host, 'generation', 'eta', 'lease'))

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
end
return grant_lease(host, token, duration)
