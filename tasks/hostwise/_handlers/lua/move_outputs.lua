-- Says that some pages' items are now in the file `to`, for those that are still in the file that they were read from.
-- Returns 0, and does nothing, if a later merge has begun: it may have taken `to` for a leftover.
-- args: crawl, stage, merge, to
-- rest: pages(id, from)
if call('HGET', P .. 'crawl:' .. crawl, 'merges') ~= merge then return 0 end
local outputs = P .. 'job_outputs:' .. crawl .. ':' .. stage
for _, page in ipairs(pages) do
  if call('HGET', outputs, page.id) == page.from then call('HSET', outputs, page.id, to) end
end
return 1
