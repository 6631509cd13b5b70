-- Drops a host that was called and cannot come. Returns the host to call in its place, if any.
-- args: group, host
-- include: groups
call('ZREM', P .. 'line:' .. group, host)
return call_next_host(group)
