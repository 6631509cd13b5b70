-- Makes sure that some of a host's waiting URLs are in a lane, and that the host is in the schedule.
-- Returns the number that were in no lane.
-- args: crawl, host
-- rest: urls(id, not_before:number)
-- include: repair
if crawl_state(crawl) == 'deleted' then return 0 end
local restored = 0
for _, url in ipairs(urls) do
  local _, priority = parse(call('HGET', P .. 'urls:' .. crawl, url.id))
  local lane = priority and crawl .. '/' .. priority
  if lane and (call('ZSCORE', later_key(lane, host), url.id) or call('LPOS', ready_key(lane, host), url.id)) then
    activate(lane, host)
  elseif lane then
    put_in_lane(lane, host, url.id, url.not_before)
    restored = restored + 1
  end
end
reinstate(crawl, host)
return restored
