-- Puts one page of a crawl's hosts back in the schedule, should they have fallen out, and counts their queued URLs.
-- Returns {next cursor, the items in their lanes, those that all its lanes should have, a number that grows with each
-- of its results}. `in_blocks` counts the ids that blocks stand for, less one for each block.
-- args: crawl, cursor
-- include: schedule
local is_open, queued = crawl_state(crawl) == 'open', 0

local function audit(host)
  local lanes, was_held = lanes_on(host, crawl), false
  for _, lane in ipairs(lanes) do
    queued = queued + lane_length(lane, host)
    if is_open and call('ZSCORE', P .. 'parked:' .. host, lane) == 'inf' then
      activate(lane, host)
      was_held = true
    end
  end
  if #lanes == 0 or (call('ZSCORE', P .. 'due', host) or call('ZSCORE', RUNNABLE, host)) and not was_held then return end
  local lease, eta = unpack(call('HMGET', P .. 'host:' .. host, 'lease', 'eta'))
  -- A live turn renews its lease before this runs out.
  if lease then call('ZADD', P .. 'leases', 'NX', now + 10000, host) end
  if eta and not call('ZSCORE', P .. 'resend', host) then forget_wakeup(host) end
  schedule(host)
end

local next_cursor, hosts = unpack(call('SSCAN', P .. 'hosts:' .. crawl, cursor, 'COUNT', 100))
for _, host in ipairs(hosts) do audit(host) end
local waiting, results, in_blocks = unpack(call('HMGET', P .. 'crawl:' .. crawl, 'waiting', 'results', 'in_blocks'))
return {next_cursor, queued, (tonumber(waiting) or 0) - (tonumber(in_blocks) or 0), tonumber(results) or 0}
