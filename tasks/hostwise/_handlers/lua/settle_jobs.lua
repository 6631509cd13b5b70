-- Ends claims of one batch. A holder whose claim was taken back changes nothing, so a page's output is set once.
-- args: crawl, stage, token
-- rest: endings(job, action, time:number, attempts:optional, output)
--   'done'     It got through. `output` replaces the page's earlier one. It is empty for none.
--   'dropped'  It is over, and did not get through.
--   'later'    It waits for `time`, with `attempts` if they are given.
--   'unbegun'  It goes back to its place, which was `time`.
--   'crashed'  It killed or hung its process.
--   'suspect'  It, or another of its batch, did.
-- include: reserve
-- include: jobs
local queue, is_deleted = crawl .. ':' .. stage, crawl_state(crawl) == 'deleted'

local successes = {}
local function settle(ending, must_repeat)
  local job, action = ending.job, ending.action
  if action == 'done' then
    successes[#successes + 1] = {id = job, to = ending.output}
    call('DEL', P .. 'job_failed:' .. stage .. ':' .. job)
  end
  if action == 'done' or action == 'dropped' then
    if must_repeat then add_job(crawl, stage, job) end  -- first, so that the crawl does not look finished in between
    return forget_job(crawl, stage, job)
  end
  if action == 'crashed' then call('HINCRBY', P .. 'job_crashes:' .. queue, job, 1) end
  if action == 'suspect' then call('HSETNX', P .. 'job_crashes:' .. queue, job, 0) end
  if ending.attempts then call('HSET', P .. 'job_retries:' .. queue, job, ending.attempts) end
  call('ZADD', P .. 'jobs:' .. queue, action == 'unbegun' and ending.time or now + ending.time, job)
end

for _, ending in ipairs(endings) do
  local claim = queue .. ':' .. ending.job
  if call('HGET', P .. 'claim_tokens', claim) == token then
    local must_repeat = end_claim(claim)
    if not is_deleted then settle(ending, must_repeat) end
  end
end
swap_outputs(crawl, stage, successes)
-- A page may have gone while its job ran.
local gone = {}
for _, success in ipairs(successes) do
  if success.to ~= '' and string.find(seen_value(crawl, success.id) or '', '^F[DR]') then
    gone[#gone + 1] = {id = success.id, is_gone = true}
  end
end
swap_outputs(crawl, stage, gone)
if #successes > 0 then call('HINCRBY', P .. 'totals', 'jobs_done:' .. stage, #successes) end
index_job_queue(crawl, stage)
call('DEL', P .. 'reply:' .. token)  -- the claim's, which has arrived
