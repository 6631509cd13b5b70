-- Queues the render jobs of the pages that were wrongly left plain. A job that is still claimed would be settled as
-- done, so it has to wait for a later call. Returns 1 if one is left, or if the caller's `own` job is one of them.
-- args: crawl, stage, own
-- include: ledger
local again = P .. 'render_again:' .. crawl
if crawl_state(crawl) == 'deleted' then return 0 end
local is_own = call('SREM', again, own) == 1
for _, job in ipairs(call('SMEMBERS', again)) do
  if call('HEXISTS', P .. 'claim_tokens', crawl .. ':' .. stage .. ':' .. job) == 0 then
    add_job(crawl, stage, job)
    call('SREM', again, job)
  end
end
return is_own and 1 or call('EXISTS', again)
