-- After a worker has died or joined: wake-ups that are overdue are sent again at the next sweep.
-- ARGV: '1' if no worker is alive, so that every lease and every held ETA is known to be lost.
-- include: schedule
-- include: jobs
local is_all_lost = ARGV[1] == '1'
-- Not `woken`, which leaves out the hosts that have a queue of their own.
for _, host in ipairs(call('ZRANGE', P .. 'resend', 0, -1)) do
  if is_all_lost then
    forget_wakeup(host)
    schedule(host)
  elseif (tonumber(call('HGET', P .. 'host:' .. host, 'eta')) or 0) <= now then
    call('ZADD', P .. 'resend', 0, host)
    call('HDEL', P .. 'host:' .. host, 'resends')
  end
end
if is_all_lost then
  for _, host in ipairs(call('ZRANGE', P .. 'leases', 0, -1)) do call('ZADD', P .. 'leases', 0, host) end
  -- Everything was stopped, which is no fault of the pages that handlers had in hand.
  for _, claim in ipairs(call('ZRANGE', P .. 'claims', 0, -1)) do
    local queue, job = end_claim(claim)
    if queue then return_job(queue, job, now) end
  end
  for _, key in ipairs(call('SMEMBERS', P .. 'job_queues')) do
    call('DEL', P .. 'nudges:' .. string.match(key, '[^:]+$'))
  end
end
