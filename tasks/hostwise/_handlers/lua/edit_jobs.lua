-- An operator adds jobs, or skips them.
-- args: crawl, stage, is_adding:flag
-- rest: jobs
-- include: jobs
if crawl_state(crawl) == 'deleted' then return end
for _, job in ipairs(jobs) do
  local claim = crawl .. ':' .. stage .. ':' .. job
  if is_adding then
    add_job(crawl, stage, job)
  elseif call('HEXISTS', P .. 'claim_tokens', claim) == 1 then
    -- The job that halted its stage may not have been put back yet.
    end_claim(claim)
    forget_job(crawl, stage, job)
  elseif call('ZREM', P .. 'jobs:' .. crawl .. ':' .. stage, job) == 1 then
    forget_job(crawl, stage, job)
    index_job_queue(crawl, stage)
  end
end
