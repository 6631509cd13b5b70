-- Returns the time until the last block or suspension ends among the hosts on which a crawl has work.
-- args: crawl
-- include: lanes
local MOST_LOOKED_AT = 20
local function has_work(host)
  for _, lane in ipairs(lanes_on(host, crawl)) do
    if lane_due(lane, host) then return true end
  end
end

local latest = now
for _, index in ipairs({'blocked', 'suspended'}) do
  local paused = call('ZINTER', 2, P .. index, P .. 'hosts:' .. crawl, 'WEIGHTS', 1, 0, 'WITHSCORES')
  for i = #paused, math.max(2, #paused - 2 * MOST_LOOKED_AT), -2 do
    local ends = tonumber(paused[i])
    if ends > latest and has_work(paused[i - 1]) then latest = ends end
  end
end
return latest - now
