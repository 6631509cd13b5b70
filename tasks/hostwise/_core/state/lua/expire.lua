-- Ends up to `limit` waiting URLs of a crawl that is closed, or drops those of one that is deleted.
-- Returns {the number of URLs and hosts dealt with, the blocks to bring back before it can go on}.
-- args: crawl, limit:number, deleted_verdict
-- include: reserve
-- include: drain
local MOST_BLOCKS = 2
local state, done, blocks = crawl_state(crawl), 0, {}
if state ~= 'closed' and state ~= 'deleted' then return {0, {}} end
local verdict = call('HGET', P .. 'crawl:' .. crawl, 'closing') or deleted_verdict

for _, host in ipairs(call('SRANDMEMBER', P .. 'hosts:' .. crawl, limit)) do
  if state == 'deleted' or not call('ZSCORE', P .. 'leases', host) then
    local ended, has_more, block = drain(host, crawl, EXPIRED, verdict, limit - done)
    if not has_more then call('SREM', P .. 'hosts:' .. crawl, host) end
    schedule(host)
    done, blocks[#blocks + 1] = done + ended + (has_more and 0 or 1), block
    if done >= limit or #blocks == MOST_BLOCKS then break end
  elseif #lanes_on(host, crawl) > 0 then
    -- An answer that is on its way still gets its true outcome, so the turn ends the rest.
    call('SADD', P .. 'expiring:' .. host, crawl)
  end
end
return {done, blocks}
