-- Moves a host's live wake-up to where it counts as demand, but not against its partition's cap.
-- ARGV: host.
local eta = call('ZSCORE', P .. 'woken', ARGV[1])
if eta then
  call('ZREM', P .. 'woken', ARGV[1])
  call('ZADD', P .. 'woken_aside', eta, ARGV[1])
end
