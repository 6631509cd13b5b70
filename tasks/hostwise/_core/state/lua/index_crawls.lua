-- The step to format 2 in one partition: lists some crawls in the indexes that format 1 did not have.
-- rest: crawls
-- include: controls
for _, crawl in ipairs(crawls) do
  if crawl_state(crawl) ~= 'deleted' then
    take_stock(crawl)
    controls_changed(crawl)
    call('ZADD', P .. 'log_lengths', call('LLEN', P .. 'log:' .. crawl), crawl)
  end
end
