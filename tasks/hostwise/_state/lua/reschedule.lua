-- Works out again when hosts are due, after a pause, a resumption, a block or its lifting.
-- ARGV: hosts.
-- include: schedule
for _, host in ipairs(ARGV) do
  if call('HEXISTS', P .. 'host:' .. host, 'generation') == 1 then forget_wakeup(host) end
  schedule(host)
end
