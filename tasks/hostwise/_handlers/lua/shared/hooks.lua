-- A job is one stage's run on a request's latest result, and is named by the request's id. <queue> is <crawl>:<stage>.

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

local is_indexed_as_due = {}
local function add_job(crawl, stage, id)
  local queue = crawl .. ':' .. stage
  if call('HEXISTS', P .. 'claim_tokens', queue .. ':' .. id) == 1 then
    return call('SADD', P .. 'claims_to_repeat', queue .. ':' .. id)
  end
  count(crawl, 'jobs', call('ZADD', P .. 'jobs:' .. queue, 'LT', now, id))
  if not is_indexed_as_due[queue] then index_job_queue(crawl, stage) end
  is_indexed_as_due[queue] = true
end

table.insert(on_result, function(crawl, results)
  for _, result in ipairs(results) do
    for stage in string.gmatch(result.stages or '', '[^,]+') do add_job(crawl, stage, result.id) end
  end
end)

table.insert(on_controls, function(crawl)
  for _, stage in ipairs(call('SMEMBERS', P .. 'job_stages')) do index_job_queue(crawl, stage) end
end)

local job_stages
local function stages_here()
  job_stages = job_stages or call('SMEMBERS', P .. 'job_stages')
  return job_stages
end

table.insert(needs, function(crawl, id)
  for _, stage in ipairs(stages_here()) do
    local queue = crawl .. ':' .. stage
    local is_waiting_job = call('ZSCORE', P .. 'jobs:' .. queue, id) and may_run_jobs(crawl, stage)
    if is_waiting_job or call('HEXISTS', P .. 'claim_tokens', queue .. ':' .. id) == 1 then return 'page' end
  end
end)

table.insert(on_expiry, function(crawl, id)
  for _, stage in ipairs(stages_here()) do
    local outputs = P .. 'job_outputs:' .. crawl .. ':' .. stage
    local file = call('HGET', outputs, id)
    if file then
      call('HDEL', outputs, id)
      call('SADD', P .. 'expired_items:' .. crawl, file)
    end
  end
end)
