-- Gives a crawl's survey to one process, for `patience`. Runs on the deployment's keys.
-- args: crawl, patience:number
-- include: reserve
if (tonumber(call('ZSCORE', P .. 'surveys', crawl)) or math.huge) > now then return 0 end
return call('ZADD', P .. 'surveys', 'CH', now + patience, crawl)
