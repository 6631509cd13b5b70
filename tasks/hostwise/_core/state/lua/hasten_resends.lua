-- After a worker has died or joined: wake-ups that are overdue are sent again at the next sweep.
-- With no worker alive, every lease and every held ETA is known to be lost.
-- args: is_all_lost:flag
-- include: schedule

-- Not `woken`, which leaves out the uncapped hosts.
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
end
