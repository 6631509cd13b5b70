-- Starts a turn without a message, on the host that has been due the longest and has no wake-up.
-- Returns {host, what `grant_lease` returns}, or {} if there is none. If the reply is lost, the lease just runs out.
-- args: token, duration:number
-- include: lease
for _, host in ipairs(call('ZRANGE', P .. 'due', '-inf', now, 'BYSCORE', 'LIMIT', 0, 4)) do
  -- Redis refuses a script's first write when it is out of memory, so no turn starts that could not commit.
  call('HINCRBY', P .. 'totals', 'taken_over', 1)
  local due = next_due(host)
  if due and due <= now then
    call('ZREM', P .. 'due', host)
    return {host, grant_lease(host, token, duration)}
  end
  schedule(host)
end
return {}
