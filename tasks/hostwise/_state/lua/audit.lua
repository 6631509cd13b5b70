-- Puts one page of a crawl's hosts back in the schedule, should they have fallen out, and counts their queued URLs.
-- Returns {next cursor, queued URLs, the crawl's waiting URLs, its logged results}.
-- args: crawl, cursor
-- include: schedule
local state, queued = crawl_state(crawl), 0
local next_cursor, hosts = unpack(call('SSCAN', P .. 'hosts:' .. crawl, cursor, 'COUNT', 100))
for _, host in ipairs(hosts) do
  local lanes = lanes_on(host, crawl)
  for _, lane in ipairs(lanes) do
    queued = queued + lane_length(lane, host)
    if state == 'open' then activate(lane, host) end
  end
  if #lanes > 0 then
    local lease, eta = unpack(call('HMGET', P .. 'host:' .. host, 'lease', 'eta'))
    -- A live turn renews its lease before this runs out.
    if lease then call('ZADD', P .. 'leases', 'NX', now + 10000, host) end
    if eta and not call('ZSCORE', P .. 'resend', host) then forget_wakeup(host) end
    schedule(host)
  end
end
local waiting, logged = unpack(call('HMGET', P .. 'crawl:' .. crawl, 'waiting', 'logged'))
return {next_cursor, queued, tonumber(waiting) or 0, tonumber(logged) or 0}
