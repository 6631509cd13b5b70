-- Takes a handler's job that is due first.
-- ARGV: handler, token, time allowed, the wake-up's generation ('' after the first job of a turn).
-- Returns nil, or {crawl, job, retry state, crashes}.
-- include: jobs
local handler = ARGV[1]
if ARGV[4] ~= '' and call('ZREM', P .. 'nudges:' .. handler, ARGV[4]) == 0 then return nil end

local chosen, job, earliest = nil, nil, now + 1
for _, queue in ipairs(open_queues(handler)) do
  local head = call('ZRANGE', P .. 'jobs:' .. queue, 0, 0, 'WITHSCORES')
  if tonumber(head[2]) < earliest then chosen, job, earliest = queue, head[1], tonumber(head[2]) end
end
if not chosen then return nil end

call('ZREM', P .. 'jobs:' .. chosen, job)
call('ZADD', P .. 'claims', now + ARGV[3], chosen .. ':' .. job)
call('HSET', P .. 'claim_tokens', chosen .. ':' .. job, ARGV[2])
return {
  string.match(chosen, '^[^:]+'), job,
  call('HGET', P .. 'job_retries:' .. chosen, job), call('HGET', P .. 'job_crashes:' .. chosen, job),
}
