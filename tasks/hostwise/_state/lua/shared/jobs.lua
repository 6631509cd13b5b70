-- A job is one handler's run on one result. A job queue is <crawl>:<handler>, and a job is a position in the log.
-- job_queues          set of the queues that may have jobs
-- jobs:<queue>        sorted set of the jobs that wait, by not-before time
-- job_retries:<queue>, job_crashes:<queue>  hashes by job: retry state, times that it killed or hung a process
-- claims              sorted set of running jobs as <queue>:<job>, by deadline; claim_tokens is a hash of their holders
-- nudges:<handler>    sorted set of the wake-ups on their way, by when to give up on them
-- include: ledger

local function add_job(crawl, handler, position)
  local queue = crawl .. ':' .. handler
  if call('HEXISTS', P .. 'claim_tokens', queue .. ':' .. position) == 1 then return end
  call('SADD', P .. 'job_queues', queue)
  count(crawl, 'jobs', call('ZADD', P .. 'jobs:' .. queue, now, position))
end

-- The handler's queues that may run, dropping those that are empty.
local function open_queues(handler)
  local queues = {}
  for _, queue in ipairs(call('SMEMBERS', P .. 'job_queues')) do
    local crawl, name = string.match(queue, '^(.-):(.*)$')
    if (handler or name) == name then
      local flags = call('HMGET', P .. 'crawl:' .. crawl, 'revision', 'paused', 'halted:' .. name)
      if not flags[1] or call('EXISTS', P .. 'jobs:' .. queue) == 0 then
        call('SREM', P .. 'job_queues', queue)
      elseif not flags[2] and not flags[3] then
        queues[#queues + 1] = queue
      end
    end
  end
  return queues
end

local function job_demand(handler)
  local due, running = 0, 0
  for _, queue in ipairs(open_queues(handler)) do due = due + call('ZCOUNT', P .. 'jobs:' .. queue, '-inf', now) end
  for _, claim in ipairs(call('ZRANGE', P .. 'claims', 0, -1)) do
    if string.match(claim, ':(.*):') == handler then running = running + 1 end
  end
  return due, running
end

-- Ends a claim. Returns its queue, job and crawl, or nil if the crawl is deleted.
local function end_claim(claim)
  call('ZREM', P .. 'claims', claim)
  call('HDEL', P .. 'claim_tokens', claim)
  local queue, job = string.match(claim, '^(.*):(%d+)$')
  local crawl = string.match(queue, '^[^:]+')
  if crawl_state(crawl) ~= 'deleted' then return queue, job, crawl end
end

local function return_job(queue, job, due)
  call('SADD', P .. 'job_queues', queue)
  call('ZADD', P .. 'jobs:' .. queue, due, job)
end

local function forget_job(crawl, queue, job)
  call('HDEL', P .. 'job_retries:' .. queue, job)
  call('HDEL', P .. 'job_crashes:' .. queue, job)
  count(crawl, 'jobs', -1)
end

-- After a crawl's flags have changed: its queues may run again.
local function reopen_job_queues(crawl)
end

-- Everything was stopped, which is no fault of the pages that were in hand.
local function return_all_claims()
  for _, claim in ipairs(call('ZRANGE', P .. 'claims', 0, -1)) do
    local queue, job = end_claim(claim)
    if queue then return_job(queue, job, now) end
  end
  for _, key in ipairs(call('SMEMBERS', P .. 'job_queues')) do
    call('DEL', P .. 'nudges:' .. string.match(key, '[^:]+$'))
  end
end

-- Returns {stage, jobs that run or could run now, ...}.
local function job_demands()
  local stages, demands = {}, {}
  for _, queue in ipairs(call('SMEMBERS', P .. 'job_queues')) do stages[string.match(queue, '[^:]+$')] = true end
  for _, claim in ipairs(call('ZRANGE', P .. 'claims', 0, -1)) do stages[string.match(claim, ':(.*):')] = true end
  for stage in pairs(stages) do
    local due, running = job_demand(stage)
    demands[#demands + 1] = stage
    demands[#demands + 1] = due + running
  end
  return demands
end
