-- Takes back the jobs whose holder has vanished, and measures the demand of one stage or of all.
-- If everything was stopped, all are taken back, and that is no fault of the pages.
-- Returns {{stage, jobs that are due, jobs that run}, ...}.
-- args: only_stage:optional, is_all_lost:flag
-- include: jobs
local lapsed, tokens, batch_sizes = call('ZRANGE', P .. 'claims', '-inf', is_all_lost and '+inf' or now, 'BYSCORE'), {}, {}
for i, claim in ipairs(lapsed) do
  tokens[i] = call('HGET', P .. 'claim_tokens', claim)
  batch_sizes[tokens[i]] = (batch_sizes[tokens[i]] or 0) + 1
end
for i, claim in ipairs(lapsed) do
  local crawl, stage, id = parse_claim(claim)
  end_claim(claim)
  if crawl_state(crawl) ~= 'deleted' then
    call('ZADD', P .. 'jobs:' .. crawl .. ':' .. stage, now, id)
    index_job_queue(crawl, stage)
    -- Nobody knows which page of a batch it was, so none is blamed, and each goes singly from now on.
    local crashes = batch_sizes[tokens[i]] == 1 and 1 or 0
    if not is_all_lost then call('HINCRBY', P .. 'job_crashes:' .. crawl .. ':' .. stage, id, crashes) end
  end
end

local running, demands = {}, {}
for _, claim in ipairs(call('ZRANGE', P .. 'claims', 0, -1)) do
  local _, stage = parse_claim(claim)
  running[stage] = (running[stage] or 0) + 1
end
for _, stage in ipairs(only_stage and {only_stage} or call('SMEMBERS', P .. 'job_stages')) do
  local due = 0
  -- Past the first few crawls, each counts for one job.
  for _, crawl in ipairs(due_crawls(stage, 8)) do
    due = due + call('ZCOUNT', P .. 'jobs:' .. crawl .. ':' .. stage, '-inf', now) - 1
  end
  demands[#demands + 1] = {stage, due + call('ZCOUNT', P .. 'job_heads:' .. stage, '-inf', now), running[stage] or 0}
end
return demands
