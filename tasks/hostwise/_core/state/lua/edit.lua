-- Gives a waiting request a new entry, even while a turn has it in hand, and moves it to the lane of its `priority`.
-- One that someone waits for stays among the tickets. Returns 0 if its value is no longer the one that the caller has `seen`.
-- args: crawl, host, id, seen, priority:number, is_awaited:flag, half
-- include: schedule
if not is_as_seen(seen_value(crawl, id), seen) then return 0 end
local former, old_priority = parse(seen)
if is_awaited or is_ticket_priority(old_priority) then priority = priority + TICKET_BOOST end
call('HSET', P .. 'urls:' .. crawl, id, WAITING .. priority .. former .. half)
if priority ~= tonumber(old_priority) then
  change_lane(crawl, host, id, old_priority, priority)
  schedule(host)
end
return 1
