-- Ends a turn, and puts the host back in the schedule. `wait` is the time before its next start. A host that is in
-- line for its group sleeps until it is called, or for `in_line_for`. Returns 1 if the host now needs a wake-up.
-- args: host, token, wait:number, notes, in_line_for:number
-- include: reserve
-- include: schedule
if not holds_lease(host, token) then return 0 end
local key = P .. 'host:' .. host

call('HDEL', key, 'lease', 'commit', 'suspect', 'in_line_until')
if call('HDEL', key, 'on_trial') == 1 then call('HDEL', key, 'accused', 'deaths') end
call('DEL', P .. 'expiring:' .. host)

local next_start, paced_by = unpack(call('HMGET', P .. 'gate:' .. host, 'next_start', 'paced_by'))
if paced_by == token or (wait > 0 and now + wait >= (tonumber(next_start) or 0)) then
  -- `now` is rounded down.
  set_next_start(host, now + wait + math.min(wait, 1), '')
end
call('HSET', key, 'notes', notes)
if in_line_for then call('HSET', key, 'in_line_until', now + in_line_for) end
call('ZREM', P .. 'leases', host)
return schedule(host) and 1 or 0
