-- Returns 'renewed' or 'lease lost'.
-- args: host, token, duration:number
if call('HGET', P .. 'host:' .. host, 'lease') ~= token then return 'lease lost' end
-- Out of memory, Redis refuses a script only if its first write adds data. A live turn must keep its lease.
call('ZREM', P .. 'leases', host)
call('ZADD', P .. 'leases', now + duration, host)
return 'renewed'
