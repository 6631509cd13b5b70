-- Puts a new file in the place of the `replaced` one, of the head of the log, or of both, and drops the rows that it
-- holds from Redis. One that has changed since it was read stays, as revised. `digests` has 16 digits for each row.
-- With no `segment`, all the rows have expired, and leave a gap.
-- Returns the rows that left Redis, or -1 if the crawl is deleted or another process was quicker.
-- args: crawl, first:number, replaced:optional, replaced_rows:number, segment:optional, digests, call_id:optional
-- include: reserve
-- include: rows
local segments, log, revised = P .. 'segments:' .. crawl, P .. 'log:' .. crawl, P .. 'revised:' .. crawl
local from_log, moved = #digests / 16 - replaced_rows, 0

local function is_in_file(number, row)
  local at = (number - first) * 16
  return string.sub(redis.sha1hex(row), 1, 16) == string.sub(digests, at + 1, at + 16)
end

return once(call_id, function()
  local filed = count_rows(crawl)
  if crawl_state(crawl) == 'deleted' or call('ZRANGE', segments, first, first, 'BYSCORE')[1] ~= replaced then return -1 end
  if from_log > 0 and filed ~= first + replaced_rows then return -1 end
  call('ZREMRANGEBYSCORE', segments, first, first)
  if segment then call('ZADD', segments, first, segment) end
  call('HINCRBY', P .. 'crawl:' .. crawl, 'filings', 1)
  for number = first, first + replaced_rows - 1 do
    local row = call('HGET', revised, number)
    if row and is_in_file(number, row) then moved = moved + call('HDEL', revised, number) * math.min(#row, 1) end
  end
  for i, row in ipairs(from_log > 0 and call('LPOP', log, from_log) or {}) do
    local number = filed + i - 1
    if is_in_file(number, row) then moved = moved + math.min(#row, 1) else call('HSET', revised, number, row) end
  end
  return moved
end)
