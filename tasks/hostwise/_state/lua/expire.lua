-- Ends some waiting URLs of a crawl that is closed, or drops those of one that is deleted.
-- ARGV: crawl, most URLs.  Returns the number of URLs and hosts dealt with.
-- include: drain
local crawl, limit, done = ARGV[1], tonumber(ARGV[2]), 0
local state = crawl_state(crawl)
if state ~= 'closed' and state ~= 'deleted' then return 0 end
local verdict = call('HGET', P .. 'crawl:' .. crawl, 'closing')

for _, host in ipairs(call('SRANDMEMBER', P .. 'hosts:' .. crawl, limit)) do
  -- An answer that is on its way still gets its true outcome.
  if state == 'deleted' or not call('ZSCORE', P .. 'leases', host) then
    local room = limit - done
    local ended = drain(host, crawl, 'E', verdict, room)
    if ended < room then call('SREM', P .. 'hosts:' .. crawl, host) end
    schedule(host)
    done = done + ended + 1
    if done >= limit then break end
  end
end
return done
