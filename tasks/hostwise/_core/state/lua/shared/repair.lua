-- include: schedule

-- Counts a host's waiting URLs anew, and puts it back in the schedule.
local function reinstate(crawl, host)
  local backlog = 0
  for _, lane in ipairs(lanes_on(host)) do
    backlog = backlog + lane_length(lane, host)
    local has_blocks = call('EXISTS', P .. 'overflow:' .. crawl_of(lane)) == 1
    for _, item in ipairs(has_blocks and call('LRANGE', ready_key(lane, host), 0, -1) or {}) do
      backlog = backlog + (select(4, parse_block(item)) or 1) - 1
    end
  end
  if backlog > 0 then call('ZADD', P .. 'backlog', backlog, host) end
  call('SADD', P .. 'hosts:' .. crawl, host)
  schedule(host)
end
