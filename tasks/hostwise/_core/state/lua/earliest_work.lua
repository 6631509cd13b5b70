-- Looks through one page of a crawl's hosts for the one that is due first.
-- Returns {next cursor}, and if a host has work, also its wait and its name.
-- args: crawl, cursor
-- include: schedule
if crawl_state(crawl) ~= 'open' then return {'0'} end
local next_cursor, hosts = unpack(call('SSCAN', P .. 'hosts:' .. crawl, cursor, 'COUNT', 200))
local earliest, first = math.huge, nil
for _, host in ipairs(hosts) do
  for _, lane in ipairs(lanes_on(host, crawl)) do
    local due = math.max(lane_due(lane, host) or math.huge, gate_opens(host), now)
    if due < earliest then earliest, first = due, host end
  end
end
return {next_cursor, first and earliest - now, first}
