-- gate:<host>  hash, expires
--   block, pace    JSON records that only Python reads
--   pace_resets    how often an operator has dropped the pace
--   blocked_until  no request before this time
--   next_start     the earliest start that the pace allows
--   booked_at      when next_start was set
--   paced_by       the lease token of the turn that set next_start
--   turn_slot      the start that a turn has booked among other clients' bookings
--   client_slot    the last start that a client without a lease has booked
--   queue_ends     the end of the line of clients that were told to come back
--   crawl_delay    seconds, from robots.txt
-- booked       sorted set of the hosts whose next start is far ahead, by that start

local function keep_until(key, time)
  if call('PTTL', key) < time - now then call('PEXPIREAT', key, time) end
end

-- Lists a host in a sorted set until `time`, and drops those whose time has passed.
local function list_until(key, host, time)
  call('ZADD', key, time, host)
  call('ZREMRANGEBYSCORE', key, '-inf', now)
  keep_until(key, time + 1)
end

local function gate_fields(host)
  local key = P .. 'gate:' .. host
  return {now, unpack(call('HMGET', key, 'block', 'pace', 'crawl_delay', 'next_start', 'queue_ends', 'pace_resets'))}
end

local function gate_opens(host)
  local gate = call('HMGET', P .. 'gate:' .. host, 'blocked_until', 'next_start')
  return math.max(tonumber(gate[1]) or 0, tonumber(gate[2]) or 0)
end

-- Lets a rule for a glob find the starts to move. A near one passes before the rule must be in force.
local function list_booking(host, time)
  local NEAR = 1500
  keep_until(P .. 'gate:' .. host, time + 1)
  if time > now + NEAR then list_until(P .. 'booked', host, time) end
end

local function set_next_start(host, time, owner)
  call('HSET', P .. 'gate:' .. host, 'next_start', time, 'booked_at', now, 'paced_by', owner)
  list_booking(host, time)
end
