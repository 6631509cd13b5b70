-- include: peek

-- Gives a host's lease to a turn. Returns {the gate's fields, notes, a URL that was being fetched at two crashes,
-- site records, what `peek` returns}.
local function grant_lease(host, token, duration)
  local key = P .. 'host:' .. host
  local notes, accused, deaths, solo = unpack(call('HMGET', key, 'notes', 'accused', 'deaths', 'solo'))
  call('HSET', key, 'lease', token)
  call('ZADD', P .. 'leases', now + duration, host)
  local suspect = (tonumber(deaths) or 0) >= 2 and accused
  -- After a crash, a URL that is shown counts as in hand, and the turn may yet be told to wait.
  local first = (suspect or solo) and {} or peek(host, 8)
  return {gate_fields(host), notes, suspect, call('HGETALL', P .. 'site:' .. host), first}
end
