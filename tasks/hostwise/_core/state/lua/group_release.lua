-- Hands a group back. `wait` is the time before its next start.
-- args: group, token, wait:number
-- include: gate
local key = P .. 'group:' .. group
if call('HGET', key, 'lease') == token then
  call('HDEL', key, 'lease', 'lease_ends')
  call('HSET', key, 'next_start', now + wait + 1)
  keep_until(key, now + wait + 1)
  call('ZADD', P .. 'lines', 'XX', now, group)
end
