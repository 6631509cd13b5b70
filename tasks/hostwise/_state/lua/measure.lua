-- This partition's share of the deployment's gauges and counters.
-- Returns {hosts that could use a slot, blocked hosts, dead URLs, quarantined URLs, totals, {stage, demand, ...}}.
-- include: schedule
-- include: jobs
return {
  demand(), call('ZCOUNT', P .. 'blocked', now + 1, '+inf'), call('HLEN', P .. 'dead'),
  call('ZCOUNT', P .. 'quarantine', now + 1, '+inf'), call('HGETALL', P .. 'totals'), job_demands(),
}
