-- Replaces a host's block if it is still the expected one, and keeps the incident on record.
-- ARGV: host, expected block, new block, start, end, when to forget it, 'new' or 'same' incident,
--       failures newly folded in, incidents to keep.
-- Returns nil, or the gate's fields if the block has changed meanwhile.
-- include: gate
local host, expected, block, is_new = ARGV[1], ARGV[2], ARGV[3], ARGV[7] == 'new'
local ends, forgotten = tonumber(ARGV[5]), tonumber(ARGV[6])
local gate = P .. 'gate:' .. host
if (call('HGET', gate, 'block') or '') ~= expected then return gate_fields(host) end

call('HSET', gate, 'block', block, 'blocked_until', ends)
keep_until(gate, forgotten + 1)
list_until(P .. 'blocked', host, ends)

if is_new then
  call('HINCRBY', P .. 'totals', 'incidents', 1)
else
  call('ZREM', P .. 'incidents', host .. ' ' .. expected)
  call('HINCRBY', P .. 'totals', 'folded', ARGV[8])
end
call('ZADD', P .. 'incidents', ARGV[4], host .. ' ' .. block)
call('ZREMRANGEBYRANK', P .. 'incidents', 0, -ARGV[9] - 1)
return nil
