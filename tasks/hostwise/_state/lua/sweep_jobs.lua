-- Takes back jobs whose process has died, and says how many wake-ups a handler needs here.
-- ARGV: handler, most wake-ups outstanding, how long to wait for one.
-- Returns {jobs that run or could run now, generations of the wake-ups to send}.
-- include: jobs
local handler = ARGV[1]
for _, claim in ipairs(call('ZRANGE', P .. 'claims', '-inf', now, 'BYSCORE')) do
  local queue, job = end_claim(claim)
  if queue then
    call('HINCRBY', P .. 'job_crashes:' .. queue, job, 1)
    return_job(queue, job, now)
  end
end

local due, running = job_demand(handler)
local nudges, generations = P .. 'nudges:' .. handler, {}
call('ZREMRANGEBYSCORE', nudges, '-inf', now)
for i = 1, math.min(due, tonumber(ARGV[2])) - call('ZCARD', nudges) do
  generations[i] = call('HINCRBY', P .. 'totals', 'generation', 1)
  call('ZADD', nudges, now + ARGV[3], generations[i])
end
return {due + running, generations}
