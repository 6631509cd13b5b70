-- Wakes a host whose turn in its group has come. Returns 1 if it is about to run.
-- args: host
-- include: schedule
-- include: groups
call('HDEL', P .. 'host:' .. host, 'in_line_until')
schedule(host)
return call('HEXISTS', P .. 'host:' .. host, 'lease') == 1 or (next_due(host) or math.huge) < now + TIME_TO_COME
