-- Tells one of the processes that wait at a bell to look at some partitions now. Runs on the deployment's keys.
-- args: name, partitions
-- include: reserve
local key = P .. 'bell:' .. name
call('LPUSH', key, partitions)
call('LTRIM', key, 0, 63)
call('EXPIRE', key, 5)
