-- A lane's tail is the last run of ids in its list. It is the part that can overflow to a file.
-- include: lanes

-- Returns the values of those that may go, and a digest by which a change is noticed. An id that has left the lane may
-- be in it twice, so it keeps its value.
local function read_run(lane, host, ids)
  local values, priority = call('HMGET', P .. 'urls:' .. crawl_of(lane), unpack(ids)), string.match(lane, '[^/]+$')
  local has_any_left = call('EXISTS', left_key(lane, host)) == 1
  for i, stored in ipairs(values) do
    local is_stale = has_any_left and call('HEXISTS', left_key(lane, host), ids[i]) == 1
    if is_stale or select(2, parse(stored)) ~= priority then values[i] = '' end
  end
  return values, redis.sha1hex(table.concat(ids) .. table.concat(values))
end
