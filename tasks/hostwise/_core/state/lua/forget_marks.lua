-- Clears a request's marks of one kind, 'dead' or 'quarantine'. Returns 1 if it had such a mark.
-- args: crawl:optional, id, kind, call_id
-- include: marks
local owner = owner_of(crawl)
local was_marked = kind == 'dead' and (call('HEXISTS', P .. 'dead', id) == 1 or call('ZSCORE', P .. 'exhausted', id))
  or kind == 'quarantine' and marked_until('quarantine' .. owner, id)

return once(call_id, function()
  if kind == 'dead' then
    call('HDEL', P .. 'dead', id)
    call('ZREM', P .. 'exhausted', id)
  else
    for _, key in ipairs({'quarantine', 'failing'}) do
      call('ZREM', P .. key .. owner, id)
      call('HDEL', P .. key .. '_info' .. owner, id)
    end
    call('DEL', P .. 'strikes' .. owner .. ':' .. id)
  end
  return was_marked and 1 or 0
end)
