-- Moves a host's live wake-up to where it counts as demand, but not against its partition's cap.
-- args: host
-- include: schedule
local eta = call('ZSCORE', P .. 'woken', host)
if eta then
  call('ZREM', P .. 'woken', host)
  call('ZADD', UNCAPPED, eta, host)
end
