-- Moves waiting URLs to the lanes of their new entries, if they still have the entries that the caller read.
-- Returns the number whose entry has changed meanwhile.
-- args: crawl
-- rest: promotions(host, id, expected, entry)
-- include: lanes
local changed = 0
for _, url in ipairs(promotions) do
  if waiting_entry(call('HGET', P .. 'urls:' .. crawl, url.id)) ~= url.expected then
    changed = changed + 1
  else
    local was_queued, not_before = take_from_lane(lane_of(crawl, url.expected), url.host, url.id)
    if was_queued then put_in_lane(crawl, url.host, url.id, url.entry, not_before) end
  end
end
return changed
