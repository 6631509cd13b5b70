-- This partition's share of the deployment's gauges and counters. `closed` are the crawls whose time is up.
-- Returns {due hosts, chores, blocked hosts, dead URLs, quarantined URLs, totals, {stage, demand, ...}}.
-- rest: closed
-- include: schedule
-- include: jobs

-- What only a fetch worker does beside its turns. Each is over in moments, so it counts as one host whatever its size.
local function chores()
  local found = call('EXISTS', P .. 'outbox')
  for _, crawl in ipairs(call('ZRANGE', P .. 'visit_heads', '-inf', now, 'BYSCORE', 'LIMIT', 0, 1000)) do
    local is_due = call('ZCOUNT', P .. 'visits:' .. crawl, '-inf', now) > 0  -- a head may be too early
    if is_due and crawl_state(crawl) == 'open' then found = found + 1 end
  end
  for _, crawl in ipairs(closed) do
    local has_waiting = (tonumber(call('HGET', P .. 'unfinished', crawl)) or 0) > 0
    if has_waiting and crawl_state(crawl) == 'closed' and call('EXISTS', P .. 'hosts:' .. crawl) == 1 then
      found = found + 1
    end
  end
  return found
end

return {
  demand(), chores(), call('ZCOUNT', P .. 'blocked', now + 1, '+inf'), call('HLEN', P .. 'dead'),
  call('ZCOUNT', P .. 'quarantine', now + 1, '+inf'), call('HGETALL', P .. 'totals'), job_demands(),
}
