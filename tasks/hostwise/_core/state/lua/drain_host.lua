-- Ends up to `limit` of a leased host's waiting URLs: all of them with a `verdict`, or else those of closed crawls, which
-- expire.lua leaves to the turn. Returns 1 if there may be more.
-- args: host, token, code:optional, verdict:optional, limit:number
-- include: drain
if not holds_lease(host, token) then return 0 end
if verdict then return math.min(drain(host, nil, code, verdict, limit), 1) end
local crawl = call('SRANDMEMBER', P .. 'expiring:' .. host)
if not crawl then return 0 end
local closing = crawl_state(crawl) == 'closed' and call('HGET', P .. 'crawl:' .. crawl, 'closing')
if not closing or drain(host, crawl, EXPIRED, closing, limit) < limit then
  call('SREM', P .. 'expiring:' .. host, crawl)
end
return 1
