-- Moves a host's live wake-up to where it counts as demand, but not against its partition's cap.
-- If a worker holds it, it is not sent again for that long.
-- args: host, held_for:number
-- include: schedule
local eta = call('ZSCORE', P .. 'woken', host)
if eta then
  call('ZREM', P .. 'woken', host)
  call('ZADD', UNCAPPED, eta, host)
end
if held_for then call('ZADD', P .. 'resend', 'XX', now + held_for, host) end
