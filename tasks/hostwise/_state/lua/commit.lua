-- Records what a turn did with some URLs, and shows it the next ones. Running it twice changes nothing more.
-- ARGV: host, token ('' for an operator), handlers (comma-separated), URLs to show,
--       then for each URL: lane, id, action, value, payload, mark.
--   action 'end' or 'handle' (end, and queue the handlers): outcome code, verdict
--   action 'later': wait, new entry.   action 'back' (of the queue): '', new entry
--   mark: '', 'A' alive, 'X<duration>' exhausted, 'D<record>' dead
-- Returns nil if the lease is lost, else what `peek` returns.
-- include: peek
-- include: jobs
local host, token = ARGV[1], ARGV[2]
local state = call('HMGET', P .. 'host:' .. host, 'lease', 'solo')
if token ~= '' and state[1] ~= token then return nil end

local first = 5
local has_marks = call('EXISTS', P .. 'dead', P .. 'exhausted') > 0

local function apply_mark(id, mark)
  local kind = string.sub(mark, 1, 1)
  if kind == 'A' and has_marks then
    call('HDEL', P .. 'dead', id)
    call('ZREM', P .. 'exhausted', id)
  elseif kind == 'D' then
    call('HSET', P .. 'dead', id, string.sub(mark, 2))
  elseif kind == 'X' then
    call('ZADD', P .. 'exhausted', now + string.sub(mark, 2), id)
    call('ZREMRANGEBYSCORE', P .. 'exhausted', '-inf', now)
  end
end

-- Takes the URLs from ARGV[from] to ARGV[to] out of their lane. Returns the places in ARGV of those that were in it.
local function dequeue(queue, from, to)
  local ready, places = P .. 'ready:' .. queue, {}
  for i, id in ipairs(call('LRANGE', ready, 0, (to - from) / 6)) do
    if id ~= ARGV[from + 6 * i - 5] then break end
    places[i] = from + 6 * i - 6
  end
  -- Mostly they are the head of the queue, in order. Redis allows a removal when it is out of memory, and then
  -- the rest of the script.
  if #places > 0 then call('LTRIM', ready, #places, -1) end
  for i = from + 6 * #places, to, 6 do
    local id = ARGV[i + 1]
    if call('LREM', ready, 1, id) == 1 or (token == '' and call('ZREM', P .. 'later:' .. queue, id) == 1) then
      places[#places + 1] = i
    end
  end
  return places
end

local function commit_lane(lane, from, to)
  local crawl, queue, results = crawl_of(lane), lane .. ':' .. host, {}
  if crawl_state(crawl) == 'deleted' then return end
  local encores = P .. 'encores:' .. crawl
  local has_encores = token ~= '' and call('EXISTS', encores) == 1
  for _, i in ipairs(dequeue(queue, from, to)) do
    local id, action, value, payload = ARGV[i + 1], ARGV[i + 2], ARGV[i + 3], ARGV[i + 4]
    local encore = has_encores and action ~= 'later' and action ~= 'back' and call('HGET', encores, id)
    if encore then
      call('HDEL', encores, id)
      action, payload = 'back', encore
    end
    if action == 'later' then
      call('HSET', P .. 'urls:' .. crawl, id, 'W' .. payload)
      call('ZADD', P .. 'later:' .. queue, now + value, id)
    elseif action == 'back' then
      call('HSET', P .. 'urls:' .. crawl, id, 'W' .. payload)
      call('RPUSH', P .. 'ready:' .. queue, id)
    else
      results[#results + 1] = {id, value, nil, payload, is_handled = action == 'handle'}
      apply_mark(id, ARGV[i + 5])
    end
  end
  if #results == 0 then return end
  local position = finish(crawl, results)
  shrink_backlog(host, #results)
  for handler in string.gmatch(ARGV[3], '[^,]+') do
    for i, result in ipairs(results) do
      if result.is_handled then add_job(crawl, handler, position + i - 1) end
    end
  end
end

local from = first
for i = first, #ARGV, 6 do
  if ARGV[i + 6] ~= ARGV[i] then
    commit_lane(ARGV[i], from, i)
    from = i + 6
  end
end

local is_solo = state[2]
if is_solo and #ARGV >= first then
  is_solo = call('HINCRBY', P .. 'host:' .. host, 'solo', -1) > 0
  call('HDEL', P .. 'host:' .. host, 'suspect', is_solo and 'suspect' or 'solo')
end
if token == '' then schedule(host) end
return ARGV[4] == '0' and {} or peek(host, ARGV[4], is_solo)
