-- Returns {id, stage, when it is due or nil if it runs, its attempts or nil, 1 if it is held} for each of the requests' jobs.
-- args: crawl
-- rest: ids
-- include: jobs
local found = {}
for _, stage in ipairs(call('SMEMBERS', P .. 'job_stages')) do
  local queue, is_held = crawl .. ':' .. stage, not may_run_jobs(crawl, stage)
  for i, due in ipairs(call('ZMSCORE', P .. 'jobs:' .. queue, unpack(ids))) do
    if due or call('HEXISTS', P .. 'claim_tokens', queue .. ':' .. ids[i]) == 1 then
      found[#found + 1] = {ids[i], stage, due, call('HGET', P .. 'job_retries:' .. queue, ids[i]), is_held}
    end
  end
end
return found
