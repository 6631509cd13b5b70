-- Frees a crawl's name, and notes what is left to do. Runs on the deployment's keys.
-- args: crawl, deletion
-- include: reserve
local name = call('HGET', P .. 'crawl_names', crawl)
if name then
  call('HDEL', P .. 'crawls', name)
  call('HDEL', P .. 'crawl_names', crawl)
end
call('HSET', P .. 'deletions', crawl, deletion)
