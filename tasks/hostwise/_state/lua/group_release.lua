-- ARGV: group, token, wait before the group's next start.
-- include: gate
local key = P .. 'group:' .. ARGV[1]
if call('HGET', key, 'lease') == ARGV[2] then
  call('HDEL', key, 'lease', 'lease_ends')
  call('HSET', key, 'next_start', now + ARGV[3] + 1, 'waiting', math.floor((call('HGET', key, 'waiting') or 0) / 2))
  keep_until(key, now + ARGV[3] + 1)
end
