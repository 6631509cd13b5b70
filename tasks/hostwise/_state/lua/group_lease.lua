-- Takes or renews the lease on a group of hosts (a domain or an address).
-- group:<name>  hash, expires: lease, lease_ends, next_start, waiting
-- ARGV: group, token, lease duration, gap between starts, '1' to renew only.
-- Returns {1, wait before the first start} or {0, hosts refused during this lease}.
-- include: gate
local key, token = P .. 'group:' .. ARGV[1], ARGV[2]
local group = call('HMGET', key, 'lease', 'lease_ends', 'next_start')
if group[1] ~= token then
  if ARGV[5] == '1' then return {0, 0} end
  if group[1] and tonumber(group[2]) > now then return {0, call('HINCRBY', key, 'waiting', 1)} end
end
-- Should the holder die, its last request may start as late as the end of its lease.
call('HSET', key, 'lease', token, 'lease_ends', now + ARGV[3], 'next_start', now + ARGV[3] + ARGV[4])
keep_until(key, now + ARGV[3] + ARGV[4])
return {1, group[1] == token and 0 or math.max(0, (tonumber(group[3]) or 0) - now)}
