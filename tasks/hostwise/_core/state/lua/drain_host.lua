-- Ends up to `limit` of a leased host's waiting URLs: all of them with a `verdict`, or else those of closed crawls, which
-- expire.lua leaves to the turn. Returns {1 if there may be more, a block to bring back first}.
-- args: host, token, code:optional, verdict:optional, limit:number
-- include: drain
if not holds_lease(host, token) then return {0} end
if verdict then
  local ended, has_more, block = drain(host, nil, code, verdict, limit)
  return {(has_more or ended > 0) and 1 or 0, block}
end
local crawl = call('SRANDMEMBER', P .. 'expiring:' .. host)
if not crawl then return {0} end
local closing = crawl_state(crawl) == 'closed' and call('HGET', P .. 'crawl:' .. crawl, 'closing')
local has_more, block
if closing then has_more, block = select(2, drain(host, crawl, EXPIRED, closing, limit)) end
if not has_more then call('SREM', P .. 'expiring:' .. host, crawl) end
return {1, block}
