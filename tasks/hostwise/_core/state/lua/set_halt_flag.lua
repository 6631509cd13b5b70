-- Halts or resumes a stage in this partition. `at` is when the failed attempt began, or when the stage was resumed.
-- The later of the two wins, in whatever order they arrive.
-- args: crawl, flag, is_halt:flag, at:number
-- include: controls
local key = P .. 'crawl:' .. crawl
local revision, halted_at, resumed_at = unpack(call('HMGET', key, 'revision', flag, 'resumed:' .. flag))
if not revision then return end
halted_at, resumed_at = tonumber(halted_at) or 0, tonumber(resumed_at) or 0
if is_halt then
  if at > math.max(resumed_at, halted_at) then call('HSET', key, flag, at) end
else
  call('HSET', key, 'resumed:' .. flag, math.max(at, resumed_at))
  if at >= halted_at then call('HDEL', key, flag) end
end
controls_changed(crawl)
