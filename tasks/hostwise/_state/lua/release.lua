-- Ends a turn, and puts the host back in the schedule.
-- ARGV: host, token, wait before the host's next start, notes.
-- Returns 1 if the host now needs a wake-up.
-- include: schedule
local host, token, wait = ARGV[1], ARGV[2], tonumber(ARGV[3])
if not holds_lease(host, token) then return 0 end

-- First, because Redis allows it when out of memory, and with it the rest of the script.
call('HDEL', P .. 'host:' .. host, 'lease', 'suspect')
if call('HDEL', P .. 'host:' .. host, 'on_trial') == 1 then call('HDEL', P .. 'host:' .. host, 'accused', 'deaths') end

local gate = call('HMGET', P .. 'gate:' .. host, 'next_start', 'paced_by')
if gate[2] == token or (wait > 0 and now + wait >= (tonumber(gate[1]) or 0)) then
  -- `now` is rounded down.
  set_next_start(host, now + wait + math.min(wait, 1), '')
end
call('HSET', P .. 'host:' .. host, 'notes', ARGV[4])
call('ZREM', P .. 'leases', host)
return schedule(host) and 1 or 0
