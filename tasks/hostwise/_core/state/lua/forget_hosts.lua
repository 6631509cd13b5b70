-- Takes the hosts on which a crawl has no work off one page of its list. Returns {the next cursor, the other hosts}.
-- args: crawl, cursor
-- include: lanes
local key, busy = P .. 'hosts:' .. crawl, {}
local next_cursor, hosts = unpack(call('SSCAN', key, cursor, 'COUNT', 200))
for _, host in ipairs(hosts) do
  if #lanes_on(host, crawl) == 0 then call('SREM', key, host) else busy[#busy + 1] = host end
end
return {next_cursor, busy}
