-- A job that runs has a claim, which is named <queue>:<id>.
-- include: ledger

-- Returns its crawl, its stage and its id, which has 12 bytes.
local function parse_claim(claim)
  return string.match(claim, '^(.-):(.*):(............)$')
end

local function forget_job(crawl, stage, id)
  call('HDEL', P .. 'job_retries:' .. crawl .. ':' .. stage, id)
  call('HDEL', P .. 'job_crashes:' .. crawl .. ':' .. stage, id)
  count(crawl, 'jobs', -1)
end

-- The first crawls with a job that is due.
local function due_crawls(stage, most)
  local heads, crawls = P .. 'job_heads:' .. stage, {}
  for _, crawl in ipairs(call('ZRANGE', heads, '-inf', now, 'BYSCORE', 'LIMIT', 0, most)) do
    if may_run_jobs(crawl, stage) then crawls[#crawls + 1] = crawl else call('ZREM', heads, crawl) end
  end
  return crawls
end

-- Returns whether its job must run again.
local function end_claim(claim)
  call('ZREM', P .. 'claims', claim)
  call('HDEL', P .. 'claim_tokens', claim)
  return call('SREM', P .. 'claims_to_repeat', claim) == 1
end
