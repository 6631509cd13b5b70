-- Takes the lease on a group of hosts, or puts the host in line for it. `gap` is the time between starts.
-- Returns {'taken', wait before the first start}, {'in line', hosts in line}, or for a late renewal 'lease lost'.
-- args: group, host, token, duration:number, gap:number, is_renewal:flag
-- include: gate
local key, line = P .. 'group:' .. group, P .. 'line:' .. group
local lease, lease_ends, next_start = unpack(call('HMGET', key, 'lease', 'lease_ends', 'next_start'))
if lease ~= token then
  if is_renewal then return 'lease lost' end
  local is_held = lease and tonumber(lease_ends) > now
  -- A host that is in line has been called, even if it comes late. A newcomer goes to the back.
  if is_held or (call('ZREM', line, host) == 0 and call('EXISTS', line) == 1) then
    call('ZADD', line, 'NX', now, host)
    call('ZADD', P .. 'lines', 'NX', now, group)
    return {'in line', call('ZCARD', line)}
  end
  call('HSET', key, 'first_start', next_start or 0)
end
-- Should the holder die, its last request may start as late as the end of its lease.
call('HSET', key, 'lease', token, 'lease_ends', now + duration, 'next_start', now + duration + gap)
keep_until(key, now + duration + gap)
return {'taken', math.max(0, call('HGET', key, 'first_start') - now)}
