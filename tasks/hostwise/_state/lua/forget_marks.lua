-- Clears a URL's marks of one kind, 'dead' or 'quarantine'. Returns 1 if it had such a mark.
-- args: id, kind, call_id
-- include: marks
local was_marked = kind == 'dead' and (call('HEXISTS', P .. 'dead', id) == 1 or call('ZSCORE', P .. 'exhausted', id))
  or kind == 'quarantine' and marked_until('quarantine', id)

return once(call_id, function()
  if kind == 'dead' then
    call('HDEL', P .. 'dead', id)
    call('ZREM', P .. 'exhausted', id)
  else
    for _, key in ipairs({'quarantine', 'failing'}) do
      call('ZREM', P .. key, id)
      call('HDEL', P .. key .. '_info', id)
    end
    call('DEL', P .. 'strikes:' .. id)
  end
  return was_marked and 1 or 0
end)
