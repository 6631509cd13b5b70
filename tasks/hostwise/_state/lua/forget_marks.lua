-- ARGV: id, 'dead' or 'quarantine'.  Returns 1 if the URL had such a mark.
-- include: marks
local id = ARGV[1]
if ARGV[2] == 'dead' then
  return math.max(call('HDEL', P .. 'dead', id), call('ZREM', P .. 'exhausted', id))
end
local was_marked = marked_until('quarantine', id)
for _, key in ipairs({'quarantine', 'failing'}) do
  call('ZREM', P .. key, id)
  call('HDEL', P .. key .. '_info', id)
end
call('DEL', P .. 'strikes:' .. id)
return was_marked and 1 or 0
