-- ARGV: host, token, lease duration.  Returns nil if the lease is lost, else 1.
if call('HGET', P .. 'host:' .. ARGV[1], 'lease') ~= ARGV[2] then return nil end
-- Out of memory, Redis refuses a script only if its first write adds data. A live turn must keep its lease.
call('ZREM', P .. 'leases', ARGV[1])
call('ZADD', P .. 'leases', now + ARGV[3], ARGV[1])
return 1
