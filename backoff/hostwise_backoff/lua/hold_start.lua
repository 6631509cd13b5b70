-- Moves a host's next start later, never earlier.
-- args: host, time:number
-- include: gate
local next_start = tonumber(call('HGET', P .. 'gate:' .. host, 'next_start')) or 0
if time > math.max(now, next_start) then set_next_start(host, time, '') end
