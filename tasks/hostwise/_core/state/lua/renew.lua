-- Returns 'renewed' or 'lease lost'.
-- args: host, token, duration:number
-- include: reserve
if call('HGET', P .. 'host:' .. host, 'lease') ~= token then return 'lease lost' end
call('ZADD', P .. 'leases', now + duration, host)
return 'renewed'
