-- The check before a request: may this turn start requests on its host for the next moment?
-- `booked` is the time to keep free for those starts, and `patience` the longest wait that it would sleep through.
-- Returns {now, 'lease lost', 'blocked', 'crawl stopped', 'ticket waits', or the wait before starting}.
-- args: host, token, crawl, booked:number, patience:number, gives_way:flag
-- include: gate
-- include: lanes
local SLOT_LENGTH = 100
if call('HGET', P .. 'host:' .. host, 'lease') ~= token then return {now, 'lease lost'} end
local key = P .. 'gate:' .. host
local blocked_until, next_start, paced_by, turn_slot =
  unpack(call('HMGET', key, 'blocked_until', 'next_start', 'paced_by', 'turn_slot'))
if (tonumber(blocked_until) or 0) > now then return {now, 'blocked'} end
if crawl_state(crawl) ~= 'open' then return {now, 'crawl stopped'} end
local head = gives_way and call('ZRANGE', P .. 'lanes:' .. host, 0, 0)[1]
if head and is_ticket_lane(head) and is_ticket_lane(first_lane(host) or '/0') then return {now, 'ticket waits'} end
-- If this turn booked the next start itself, it need not wait for it: its own timer is more exact.
if paced_by ~= token and (tonumber(next_start) or 0) > now then
  -- Other clients book ahead, so the turn must too, or a busy one would starve it.
  local slot = tonumber(turn_slot) or 0
  if slot + SLOT_LENGTH < now then
    slot = tonumber(next_start)
    if slot - now > patience then return {now, slot - now} end
    call('HSET', key, 'turn_slot', slot)
    set_next_start(host, slot + SLOT_LENGTH + booked, '')
  end
  return {now, math.max(slot - now, 0)}
end
if booked > 0 then set_next_start(host, now + booked, token) end
return {now, 0}
