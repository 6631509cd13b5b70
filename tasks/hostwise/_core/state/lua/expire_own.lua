-- Ends up to `limit` of a host's URLs in closed crawls, which `expire` cannot while the host is leased.
-- Returns 1 if there may be more.
-- args: host, token, limit:number
-- include: drain
local crawl = holds_lease(host, token) and call('SRANDMEMBER', P .. 'expiring:' .. host)
if not crawl then return 0 end
local verdict = crawl_state(crawl) == 'closed' and call('HGET', P .. 'crawl:' .. crawl, 'closing')
if not verdict or drain(host, crawl, EXPIRED, verdict, limit) < limit then
  call('SREM', P .. 'expiring:' .. host, crawl)
end
return 1
