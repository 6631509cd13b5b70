-- This partition's share of the deployment's gauges and counters.
-- Returns {hosts that could use a slot, blocked hosts, dead URLs, quarantined URLs, totals, {handler, demand, ...}}.
-- include: demand
-- include: jobs
local handlers, job_demands = {}, {}
for _, queue in ipairs(call('SMEMBERS', P .. 'job_queues')) do handlers[string.match(queue, '[^:]+$')] = true end
for _, claim in ipairs(call('ZRANGE', P .. 'claims', 0, -1)) do handlers[string.match(claim, ':(.*):')] = true end
for handler in pairs(handlers) do
  local due, running = job_demand(handler)
  job_demands[#job_demands + 1] = handler
  job_demands[#job_demands + 1] = due + running
end
return {
  demand(), call('ZCOUNT', P .. 'blocked', now + 1, '+inf'), call('HLEN', P .. 'dead'),
  call('ZCOUNT', P .. 'quarantine', now + 1, '+inf'), call('HGETALL', P .. 'totals'), job_demands,
}
