-- Adds to the totals, all at once, so that a histogram never disagrees with its count.
-- args: call_id
-- rest: increments(name, by)
once(call_id, function()
  for _, increment in ipairs(increments) do call('HINCRBY', P .. 'totals', increment.name, increment.by) end
end)
