-- Takes a batch from the queue of the crawl that has waited longest. A job whose process crashed on it runs alone.
-- args: stage, token, allowed:number, most:number
-- Returns 'none', or {crawl, its revision, 1 if more is due, {{job, due, attempts, crashes}, ...}}.
-- include: jobs
return once(token, function()
  local crawl = due_crawls(stage, 1)[1]
  if not crawl then return 'none' end
  local queue, jobs = crawl .. ':' .. stage, {}
  local due = call('ZRANGE', P .. 'jobs:' .. queue, '-inf', now, 'BYSCORE', 'LIMIT', 0, most, 'WITHSCORES')
  for i = 1, #due, 2 do
    local job = due[i]
    local crashes = call('HGET', P .. 'job_crashes:' .. queue, job)
    if crashes and #jobs > 0 then break end
    call('ZREM', P .. 'jobs:' .. queue, job)
    call('ZADD', P .. 'claims', now + allowed, queue .. ':' .. job)
    call('HSET', P .. 'claim_tokens', queue .. ':' .. job, token)
    jobs[#jobs + 1] = {job, due[i + 1], call('HGET', P .. 'job_retries:' .. queue, job) or '', crashes or 0}
    if crashes then break end
  end
  index_job_queue(crawl, stage)
  return {crawl, call('HGET', P .. 'crawl:' .. crawl, 'revision'), #due_crawls(stage, 1), jobs}
end)
