-- Finds up to `most` ids that can overflow from some of a crawl's lanes. Each lane keeps its first `kept`, and gives none
-- if it has fewer than `fewest` more. Until spill.lua runs, or for some seconds, nobody else is given any.
-- Returns {{lane, host, ids, their values, a digest}, ...}.
-- args: crawl, kept:number, fewest:number, most:number
-- rest: tails(lane, host)
-- include: reserve
-- include: tails
local IN_HAND, PAGE, found = 8, 512, {}
if call('EXISTS', P .. 'spilling:' .. crawl) == 1 then return found end

-- Returns up to `room` ids, last first, and whether they are all that there are from `first` on.
local function last_run(ready, first, room)
  local run = {}
  for last = call('LLEN', ready) - 1, first, -PAGE do
    local items = call('LRANGE', ready, math.max(first, last - PAGE + 1), last)
    for i = #items, 1, -1 do
      local is_block = parse_block(items[i])
      if #run == room or is_block and #run > 0 then return run, false end
      if not is_block then run[#run + 1] = items[i] end
    end
  end
  return run, true
end

for _, tail in ipairs(tails) do
  local lane, host, ids = tail.lane, tail.host, {}
  local first = call('ZSCORE', P .. 'leases', host) and math.max(kept, IN_HAND) or kept
  local run, is_all = last_run(ready_key(lane, host), first, most)
  if is_all then call('ZADD', P .. 'tails', 'XX', #run, lane .. ':' .. host) end
  if #run == 0 then
    call('ZREM', P .. 'tails', lane .. ':' .. host)
  elseif #run >= fewest or not is_all then
    for i = 1, #run do ids[i] = run[#run + 1 - i] end
    found[#found + 1], most = {lane, host, ids, read_run(lane, host, ids)}, most - #ids
    if most < fewest then break end
  end
end
if #found > 0 then call('SET', P .. 'spilling:' .. crawl, 1, 'EX', 10) end
return found
