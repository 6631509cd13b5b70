-- Starts a turn: trades a host's live wake-up for its lease.
-- ARGV: host, generation, token, lease duration.
-- Returns 'stale', 'not due', or {the gate's fields, notes, a URL that was in hand at two deaths, site records,
-- what `peek` returns for one URL}.
-- include: peek
local host, token = ARGV[1], ARGV[3]
local key = P .. 'host:' .. host
local state = call('HMGET', key, 'generation', 'eta', 'lease', 'notes', 'accused', 'deaths', 'solo')

-- Our own token means that the reply to an earlier try was lost.
if state[3] ~= token then
  if state[1] ~= ARGV[2] then return 'stale' end
  -- Redis refuses a script's first write when it is out of memory, so no turn starts that could not commit.
  call('HINCRBY', P .. 'totals', 'wakeups', 1)
  local due = next_due(host)
  if due and due > now and due <= tonumber(state[2]) then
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

call('HSET', key, 'lease', token)
call('ZADD', P .. 'leases', now + ARGV[4], host)
local suspect = (tonumber(state[6]) or 0) >= 2 and state[5]
-- After a crash, a URL that is shown counts as in hand, and the turn may yet be told to wait.
local first = (suspect or state[7]) and {} or peek(host, 1)
return {gate_fields(host), state[4], suspect, call('HGETALL', P .. 'site:' .. host), first}
