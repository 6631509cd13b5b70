-- Takes back the jobs whose holder has vanished, and measures a stage's demand.
-- args: stage
-- Returns {jobs that are due, jobs that run}.
-- include: jobs
adopt_format_1_queues()

local lapsed, tokens, batch_sizes = call('ZRANGE', P .. 'claims', '-inf', now, 'BYSCORE'), {}, {}
for i, claim in ipairs(lapsed) do
  tokens[i] = call('HGET', P .. 'claim_tokens', claim)
  batch_sizes[tokens[i]] = (batch_sizes[tokens[i]] or 0) + 1
end
for i, claim in ipairs(lapsed) do
  local queue, job = take_back(claim)
  -- Nobody knows which page of a batch it was, so none is blamed, and each goes singly from now on.
  if queue then call('HINCRBY', P .. 'job_crashes:' .. queue, job, batch_sizes[tokens[i]] == 1 and 1 or 0) end
end
return {job_demand(stage)}
