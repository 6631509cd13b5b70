-- Gives a waiting request a new entry, even while a turn has it in hand, and moves it to the lane of its `priority`.
-- Returns 0 if its value is no longer the one that the caller has `seen`.
-- args: crawl, host, id, seen, priority, half
-- include: lanes
if call('HGET', P .. 'urls:' .. crawl, id) ~= seen then return 0 end
local former, old_priority = parse(seen)
call('HSET', P .. 'urls:' .. crawl, id, WAITING .. priority .. former .. half)
if priority ~= old_priority then
  local was_queued, not_before = take_from_lane(crawl .. '/' .. old_priority, host, id)
  if was_queued then put_in_lane(crawl .. '/' .. priority, host, id, not_before) end
end
return 1
