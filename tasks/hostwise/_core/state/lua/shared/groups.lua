-- The hosts of one domain or one address take turns. Those that find the group taken sleep until they are called.
-- group:<name>  hash, expires: lease, lease_ends, first_start (the holder's), next_start
-- line:<name>   sorted set of the hosts that wait, by when they came or were last called
-- lines         sorted set of the groups that have a line, by when to call a host

-- A host is called this long before the group's next start, and has this long to come before the next is called.
local CALL_AHEAD, TIME_TO_COME = 1000, 2000

-- Returns the host to wake now, if any. It keeps a place in line until it has the group, so a lost call strands none.
local function call_next_host(group)
  local lease_ends, next_start = unpack(call('HMGET', P .. 'group:' .. group, 'lease_ends', 'next_start'))
  local free_at = math.max(tonumber(lease_ends) or 0, (tonumber(next_start) or 0) - CALL_AHEAD)
  local host = call('ZRANGE', P .. 'line:' .. group, 0, 0)[1]
  if not host then
    call('ZREM', P .. 'lines', group)
  elseif free_at > now then
    call('ZADD', P .. 'lines', free_at, group)
  else
    call('ZADD', P .. 'line:' .. group, now, host)
    call('ZADD', P .. 'lines', now + TIME_TO_COME, group)
    return host
  end
end
