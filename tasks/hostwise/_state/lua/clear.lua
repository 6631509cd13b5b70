-- The check before a request: may this turn start requests on its host for the next moment?
-- ARGV: host, token, crawl, time to keep free for those starts (0 if the host has no delay),
--       the longest wait that the turn would sleep through.
-- Returns {now, wait}. The wait is 0 to go, -1 if the lease is lost, -2 if the host is blocked,
-- -3 if the crawl no longer runs, and above 0 if another client has booked the next start.
-- include: gate
-- include: ledger
local SLOT_LENGTH = 100
local host, token, booked = ARGV[1], ARGV[2], tonumber(ARGV[4])
if call('HGET', P .. 'host:' .. host, 'lease') ~= token then return {now, -1} end
local key = P .. 'gate:' .. host
local gate = call('HMGET', key, 'blocked_until', 'next_start', 'paced_by', 'turn_slot')
if (tonumber(gate[1]) or 0) > now then return {now, -2} end
if crawl_state(ARGV[3]) ~= 'open' then return {now, -3} end
-- A turn spaces its own starts more exactly than its booking does.
if gate[3] ~= token and (tonumber(gate[2]) or 0) > now then
  -- Other clients book ahead, so the turn must too, or a busy one would starve it.
  local slot = tonumber(gate[4]) or 0
  if slot + SLOT_LENGTH < now then
    slot = tonumber(gate[2])
    if slot - now > tonumber(ARGV[5]) then return {now, slot - now} end
    call('HSET', key, 'turn_slot', slot)
    set_next_start(host, slot + SLOT_LENGTH + booked, '')
  end
  return {now, math.max(slot - now, 0)}
end
if booked > 0 then set_next_start(host, now + booked, token) end
return {now, 0}
