-- Replaces a host's block if it is still the expected one, and keeps the incident on record.
-- `cut_short` is the record of the incident that was in force, if a new one takes over from it.
-- Returns 'swapped', or the gate's fields if the block has changed meanwhile.
-- args: call_id, host, expected, block, started:number, ends:number, forgotten:number
-- args: is_new:flag, cut_short:optional, newly_folded:number, incidents_kept:number
-- include: gate
return once(call_id, function()
  local gate = P .. 'gate:' .. host
  if (call('HGET', gate, 'block') or '') ~= expected then return gate_fields(host) end

  call('HSET', gate, 'block', block, 'blocked_until', ends)
  keep_until(gate, forgotten + 1)
  list_until(P .. 'blocked', host, ends)

  if cut_short then
    local replaced = host .. ' ' .. expected
    call('ZADD', P .. 'incidents', call('ZSCORE', P .. 'incidents', replaced) or now, host .. ' ' .. cut_short)
    call('ZREM', P .. 'incidents', replaced)
  end
  if is_new then
    call('HINCRBY', P .. 'totals', 'incidents', 1)
  else
    call('ZREM', P .. 'incidents', host .. ' ' .. expected)
    call('HINCRBY', P .. 'totals', 'folded', newly_folded)
  end
  call('ZADD', P .. 'incidents', started, host .. ' ' .. block)
  call('ZREMRANGEBYRANK', P .. 'incidents', 0, -incidents_kept - 1)
  return 'swapped'
end)
