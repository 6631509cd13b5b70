-- Works out again when hosts are due: after a block or its lifting, or because a crawl may run again.
-- args: crawl:optional
-- rest: hosts
-- include: schedule
for _, host in ipairs(hosts) do
  for _, lane in ipairs(crawl and lanes_on(host, crawl) or {}) do activate(lane, host) end
  if call('HEXISTS', P .. 'host:' .. host, 'generation') == 1 then forget_wakeup(host) end
  schedule(host)
end
