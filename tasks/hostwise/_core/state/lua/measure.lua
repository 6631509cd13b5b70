-- This partition's share of the deployment's gauges and counters. `closed` are the crawls whose time is up.
-- Returns {due hosts, closed crawls with URLs to expire, blocked hosts, dead URLs, quarantined URLs, totals}.
-- rest: closed
-- include: schedule
local to_expire = 0
for _, crawl in ipairs(closed) do
  local has_waiting = (tonumber(call('HGET', P .. 'unfinished', crawl)) or 0) > 0
  if has_waiting and crawl_state(crawl) == 'closed' and call('EXISTS', P .. 'hosts:' .. crawl) == 1 then
    to_expire = to_expire + 1
  end
end
return {
  demand(), to_expire, call('ZCOUNT', P .. 'blocked', now + 1, '+inf'), call('HLEN', P .. 'dead'),
  call('ZCOUNT', P .. 'quarantine', now + 1, '+inf'), call('HGETALL', P .. 'totals'),
}
