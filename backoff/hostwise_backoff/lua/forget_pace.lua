-- Drops a host's pace, and leaves a count by which save_pace knows the copies that were read before.
-- args: host
-- include: gate
local LONGER_THAN_A_TURN = 86400000
local gate = P .. 'gate:' .. host
call('HDEL', gate, 'pace')
call('HINCRBY', gate, 'pace_resets', 1)
keep_until(gate, now + LONGER_THAN_A_TURN)
