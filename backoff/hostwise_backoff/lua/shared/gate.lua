-- gate:<host>  hash, expires
--   block, pace    JSON records that only Python reads
--   blocked_until  no request before this time
--   next_start     the earliest start that the pace allows
--   paced_by       the lease token of the turn that set next_start
--   turn_slot      the start that a turn has booked among other clients' bookings
--   crawl_delay    seconds, from robots.txt

local function keep_until(key, time)
  if call('PTTL', key) < time - now then call('PEXPIREAT', key, time) end
end

local function gate_fields(host)
  local gate = call('HMGET', P .. 'gate:' .. host, 'block', 'pace', 'crawl_delay', 'next_start')
  return {now, gate[1], gate[2], gate[3], gate[4]}
end

local function gate_opens(host)
  local gate = call('HMGET', P .. 'gate:' .. host, 'blocked_until', 'next_start')
  return math.max(tonumber(gate[1]) or 0, tonumber(gate[2]) or 0)
end

local function set_next_start(host, time, owner)
  call('HSET', P .. 'gate:' .. host, 'next_start', time, 'paced_by', owner)
  keep_until(P .. 'gate:' .. host, time + 1)
end

-- Lists a host in a sorted set until `time`, and drops those whose time has passed.
local function list_until(key, host, time)
  call('ZADD', key, time, host)
  call('ZREMRANGEBYSCORE', key, '-inf', now)
  keep_until(key, time + 1)
end
