-- Ends up to `limit` waiting URLs of a crawl that is closed, or drops those of one that is deleted.
-- Returns the number of URLs and hosts dealt with.
-- args: crawl, limit:number, deleted_verdict
-- include: drain
local state, done = crawl_state(crawl), 0
if state ~= 'closed' and state ~= 'deleted' then return 0 end
local verdict = call('HGET', P .. 'crawl:' .. crawl, 'closing') or deleted_verdict

for _, host in ipairs(call('SRANDMEMBER', P .. 'hosts:' .. crawl, limit)) do
  if state == 'deleted' or not call('ZSCORE', P .. 'leases', host) then
    local room = limit - done
    local ended = drain(host, crawl, EXPIRED, verdict, room)
    if ended < room then call('SREM', P .. 'hosts:' .. crawl, host) end
    schedule(host)
    done = done + ended + 1
    if done >= limit then break end
  elseif #lanes_on(host, crawl) > 0 then
    -- An answer that is on its way still gets its true outcome, so the turn ends the rest.
    call('SADD', P .. 'expiring:' .. host, crawl)
  end
end
return done
