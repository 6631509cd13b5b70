-- Books a start for a client that holds no lease.
-- ARGV: host, gap to keep after this start, longest acceptable wait, '1' to queue up when refused.
-- Returns {1, wait before starting} or {0, wait before asking again}.
-- include: gate
local host, gap, patience = ARGV[1], tonumber(ARGV[2]), tonumber(ARGV[3])
local key = P .. 'gate:' .. host
local gate = call('HMGET', key, 'blocked_until', 'next_start', 'queue_ends')
local blocked_until = tonumber(gate[1]) or 0
local start = math.max(now, blocked_until, tonumber(gate[2]) or 0)

if start - now <= patience then
  if gap > 0 then set_next_start(host, start + gap, '') end
  if start > now then
    call('HSET', key, 'client_slot', start)
    keep_until(key, start + 1)
  end
  return {1, start - now}
end
-- No places are given out during a block: it may be lifted, and they would outlast it.
if ARGV[4] == '1' and blocked_until <= now then
  start = math.max(start, tonumber(gate[3]) or 0)
  call('HSET', key, 'queue_ends', start + gap)
  keep_until(key, start + gap)
end
return {0, start - now}
