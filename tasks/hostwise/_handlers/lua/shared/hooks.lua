-- A job is one stage's run on a request's latest result, and is named by the request's id. <queue> is <crawl>:<stage>.

local function may_run_jobs(crawl, stage)
  local flags = call('HMGET', P .. 'crawl:' .. crawl, 'revision', 'paused', 'halted:' .. stage)
  return flags[1] and not flags[2] and not flags[3]
end

-- A long queue goes on in a plain list of ids, its backlog, which takes a seventh of the memory.
local LONG_QUEUE = 256

local function draw_on_backlog(crawl, stage)
  local queue = crawl .. ':' .. stage
  local backlog, jobs = P .. 'job_backlog:' .. queue, P .. 'jobs:' .. queue
  if call('EXISTS', backlog) == 0 or call('ZCOUNT', jobs, '-inf', now) > LONG_QUEUE / 2 then return end
  for _, id in ipairs(call('LPOP', backlog, LONG_QUEUE / 2)) do
    local is_running = call('HEXISTS', P .. 'claim_tokens', queue .. ':' .. id) == 1
    if is_running then call('SADD', P .. 'claims_to_repeat', queue .. ':' .. id) end
    if is_running or call('ZADD', jobs, 'LT', now, id) == 0 then count(crawl, 'jobs', -1) end
  end
end

-- Follows every change to a queue or to its crawl's flags.
local function index_job_queue(crawl, stage)
  draw_on_backlog(crawl, stage)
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

-- A job cannot be looked up while it is in the backlog. So pages that a ticket or a later visit may ask about stay out
-- of it.
local function may_go_to_backlog(crawl, stage, result)
  return result.former == '' and call('ZCARD', P .. 'jobs:' .. crawl .. ':' .. stage) >= LONG_QUEUE
    and not select(5, controls_of(crawl)) and call('SISMEMBER', P .. 'awaited:' .. crawl, result.id) == 0
end

table.insert(on_result, function(crawl, results)
  for _, result in ipairs(results) do
    for stage in string.gmatch(result.stages or '', '[^,]+') do
      if may_go_to_backlog(crawl, stage, result) then
        call('RPUSH', P .. 'job_backlog:' .. crawl .. ':' .. stage, result.id)
        count(crawl, 'jobs', 1)
        if not is_indexed_as_due[crawl .. ':' .. stage] then index_job_queue(crawl, stage) end
        is_indexed_as_due[crawl .. ':' .. stage] = true
      else
        add_job(crawl, stage, result.id)
      end
    end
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

local function row_of(crawl, id)
  return id and row_in((parse(seen_value(crawl, id))))
end

table.insert(needs, function(crawl, id)
  for _, stage in ipairs(stages_here()) do
    local queue = crawl .. ':' .. stage
    -- A backlog is in the order of its rows.
    local backlog_from = row_of(crawl, call('LINDEX', P .. 'job_backlog:' .. queue, 0))
    local has_job = call('ZSCORE', P .. 'jobs:' .. queue, id) or backlog_from and row_of(crawl, id) >= backlog_from
    if has_job and may_run_jobs(crawl, stage) then return 'page' end
    if call('HEXISTS', P .. 'claim_tokens', queue .. ':' .. id) == 1 then return 'page' end
  end
end)

-- include: outputs
table.insert(on_expiry, function(crawl, id)
  for _, stage in ipairs(stages_here()) do
    local file = swap_outputs(crawl, stage, {{id = id, to = ''}})[1]
    if file then call('SADD', P .. 'expired_items:' .. crawl, file) end
  end
end)

table.insert(on_result, function(crawl, results)
  local gone = {}
  for _, result in ipairs(results) do
    local has_gone = result.news == 'gone' or result.news == 'left'
    if has_gone and result.former ~= '' then gone[#gone + 1] = {id = result.id, is_gone = true} end
  end
  for _, stage in ipairs(#gone > 0 and stages_here() or {}) do swap_outputs(crawl, stage, gone) end
end)
