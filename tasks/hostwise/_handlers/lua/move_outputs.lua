-- Says that some pages' items are now in the file `to`, for those that are still in the file that they were read from.
-- Returns 0, and does nothing, if a later merge has begun: it may have taken `to` for a leftover.
-- args: crawl, stage, merge, to
-- rest: pages(id, from)
-- include: reserve
-- include: jobs
if call('HGET', P .. 'crawl:' .. crawl, 'merges') ~= merge then return 0 end
for _, page in ipairs(pages) do page.to = to end
swap_outputs(crawl, stage, pages)
return 1
