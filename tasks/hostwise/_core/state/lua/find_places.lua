-- Returns the place in the log of each URL's latest result, or nil.
-- args: crawl
-- rest: ids
-- include: ledger
local places = {}
for i, id in ipairs(ids) do
  local stored = call('HGET', P .. 'urls:' .. crawl, id)
  if waiting_entry(stored) then stored = call('HGET', P .. 'former:' .. crawl, id) end
  places[i] = stored and place_of(stored)
end
return places
