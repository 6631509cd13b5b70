-- Hosts that are being fetched, or could be now. A blocked host counts for nothing, whatever its backlog.
local function demand()
  return call('ZCARD', P .. 'leases') + call('ZCOUNT', P .. 'due', '-inf', now)
    + call('ZCOUNT', P .. 'woken', '-inf', now) + call('ZCOUNT', P .. 'woken_aside', '-inf', now)
end
