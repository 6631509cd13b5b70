-- A job is one stage's run on one result, and is named by the result's position in the log. <queue> is <crawl>:<stage>.
-- jobs:<queue>         sorted set of the jobs that wait, by not-before time
-- job_heads:<stage>    sorted set of the crawls that have such jobs and may run them, by when the first is due
-- job_stages           set of the stages that have had jobs
-- job_retries:<queue>  hash by job: its attempts so far
-- job_crashes:<queue>  hash by job: times that it killed or hung a process, or 0 if it was only in a batch that did
-- job_outputs:<queue>  hash by request id: <version>:<where the stage stored what it made of that page>
-- job_successes        hash by stage: how many jobs got through
-- claims               sorted set of running jobs as <queue>:<job>, by deadline; claim_tokens is a hash of their holders
-- claims_to_repeat     set of the claims whose job was asked for again while it ran
-- nudges:<stage>       sorted set of the wake-ups on their way, by when to give up on them
-- job_queues           set of queues: format 1's index, which is emptied into job_heads
-- include: ledger

local function may_run_jobs(crawl, stage)
  local flags = call('HMGET', P .. 'crawl:' .. crawl, 'revision', 'paused', 'halted:' .. stage)
  return flags[1] and not flags[2] and not flags[3]
end

-- Follows every change to a queue or to its crawl's flags.
local function index_job_queue(crawl, stage)
  local first_due = call('ZRANGE', P .. 'jobs:' .. crawl .. ':' .. stage, 0, 0, 'WITHSCORES')[2]
  if first_due then call('SADD', P .. 'job_stages', stage) end
  if first_due and may_run_jobs(crawl, stage) then
    call('ZADD', P .. 'job_heads:' .. stage, first_due, crawl)
  else
    call('ZREM', P .. 'job_heads:' .. stage, crawl)
  end
end

local function reopen_job_queues(crawl)
  for _, stage in ipairs(call('SMEMBERS', P .. 'job_stages')) do index_job_queue(crawl, stage) end
end

local function adopt_format_1_queues()
  for _, queue in ipairs(call('SPOP', P .. 'job_queues', 200)) do index_job_queue(string.match(queue, '^(.-):(.*)$')) end
end

local is_indexed_as_due = {}
local function add_job(crawl, stage, job)
  local queue = crawl .. ':' .. stage
  if call('HEXISTS', P .. 'claim_tokens', queue .. ':' .. job) == 1 then
    return call('SADD', P .. 'claims_to_repeat', queue .. ':' .. job)
  end
  count(crawl, 'jobs', call('ZADD', P .. 'jobs:' .. queue, now, job))
  if not is_indexed_as_due[queue] then index_job_queue(crawl, stage) end
  is_indexed_as_due[queue] = true
end

local function forget_job(crawl, stage, job)
  call('HDEL', P .. 'job_retries:' .. crawl .. ':' .. stage, job)
  call('HDEL', P .. 'job_crashes:' .. crawl .. ':' .. stage, job)
  count(crawl, 'jobs', -1)
end

local function remove_waiting_job(crawl, stage, job)
  if call('ZREM', P .. 'jobs:' .. crawl .. ':' .. stage, job) == 0 then return end
  forget_job(crawl, stage, job)
  index_job_queue(crawl, stage)
end

-- The first crawls with a job that is due.
local function due_crawls(stage, most)
  local heads, crawls = P .. 'job_heads:' .. stage, {}
  for _, crawl in ipairs(call('ZRANGE', heads, '-inf', now, 'BYSCORE', 'LIMIT', 0, most)) do
    if may_run_jobs(crawl, stage) then crawls[#crawls + 1] = crawl else call('ZREM', heads, crawl) end
  end
  return crawls
end

-- Returns the jobs that are due, and those that run. Past the first few crawls, each counts for one job.
local function job_demand(stage)
  local due, running = 0, 0
  for _, crawl in ipairs(due_crawls(stage, 8)) do
    due = due + call('ZCOUNT', P .. 'jobs:' .. crawl .. ':' .. stage, '-inf', now) - 1
  end
  for _, claim in ipairs(call('ZRANGE', P .. 'claims', 0, -1)) do
    if string.match(claim, ':(.*):') == stage then running = running + 1 end
  end
  return due + call('ZCOUNT', P .. 'job_heads:' .. stage, '-inf', now), running
end

-- Returns {stage, jobs that run or could run now, ...}.
local function job_demands()
  adopt_format_1_queues()
  local demands = {}
  for _, stage in ipairs(call('SMEMBERS', P .. 'job_stages')) do
    local due, running = job_demand(stage)
    if due + running > 0 then
      demands[#demands + 1] = stage
      demands[#demands + 1] = due + running
    end
  end
  return demands
end

-- Returns whether its job must run again.
local function end_claim(claim)
  call('ZREM', P .. 'claims', claim)
  call('HDEL', P .. 'claim_tokens', claim)
  return call('SREM', P .. 'claims_to_repeat', claim) == 1
end

-- Queues a job again that its holder will never settle. Returns its queue and job, or nil if the crawl is deleted.
local function take_back(claim)
  local crawl, stage, job = string.match(claim, '^(.-):(.*):(%d+)$')
  end_claim(claim)
  if crawl_state(crawl) == 'deleted' then return end
  call('ZADD', P .. 'jobs:' .. crawl .. ':' .. stage, now, job)
  index_job_queue(crawl, stage)
  return crawl .. ':' .. stage, job
end

-- Everything was stopped, which is no fault of the pages that were in hand.
local function return_all_claims()
  adopt_format_1_queues()
  for _, claim in ipairs(call('ZRANGE', P .. 'claims', 0, -1)) do take_back(claim) end
  for _, stage in ipairs(call('SMEMBERS', P .. 'job_stages')) do call('DEL', P .. 'nudges:' .. stage) end
end
