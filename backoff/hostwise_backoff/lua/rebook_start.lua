-- Moves a next start that is still to come to where a new gap puts it, and dissolves the line behind it.
-- args: host, gap:number
-- include: gate
local key = P .. 'gate:' .. host
local next_start, booked_at, client_slot, turn_slot =
  unpack(call('HMGET', key, 'next_start', 'booked_at', 'client_slot', 'turn_slot'))
call('HDEL', key, 'queue_ends')
if (tonumber(next_start) or 0) <= now then return end
local last_start = math.max(tonumber(booked_at) or now, tonumber(client_slot) or 0, tonumber(turn_slot) or 0)
call('HSET', key, 'next_start', last_start + gap)
list_booking(host, last_start + gap)
