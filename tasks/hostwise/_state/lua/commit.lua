-- Records what a turn did with some URLs, and shows it the next ones. Running it twice changes nothing more.
-- ARGV: host, token ('' for an operator), handlers (comma-separated), URLs to show, n, n times (counter, increment),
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

local first = 6 + 2 * ARGV[5]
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

local ended, is_live = {}, {}
for i = first, #ARGV, 6 do
  local lane, id, action, value, payload = ARGV[i], ARGV[i + 1], ARGV[i + 2], ARGV[i + 3], ARGV[i + 4]
  local crawl, queue = crawl_of(lane), lane .. ':' .. host
  local urls, ready, later = P .. 'urls:' .. crawl, P .. 'ready:' .. queue, P .. 'later:' .. queue
  is_live[crawl] = is_live[crawl] or crawl_state(crawl) ~= 'deleted'
  if is_live[crawl] and (call('LREM', ready, 1, id) == 1 or (token == '' and call('ZREM', later, id) == 1)) then
    if action == 'later' then
      call('HSET', urls, id, 'W' .. payload)
      call('ZADD', later, now + value, id)
    elseif action == 'back' then
      call('HSET', urls, id, 'W' .. payload)
      call('RPUSH', ready, id)
    else
      local position = log_result(crawl, id, 'F', value, string.sub(call('HGET', urls, id), 2), payload)
      ended[crawl] = (ended[crawl] or 0) + 1
      apply_mark(id, ARGV[i + 5])
      if action == 'handle' then
        for handler in string.gmatch(ARGV[3], '[^,]+') do add_job(crawl, handler, position) end
      end
    end
  end
end
for crawl, n in pairs(ended) do
  count(crawl, 'waiting', -n)
  shrink_backlog(host, n)
end
-- After LREM, which Redis allows when it is out of memory, and with it the rest of the script.
for i = 6, first - 1, 2 do call('HINCRBY', P .. 'totals', ARGV[i], ARGV[i + 1]) end

local is_solo = state[2]
if is_solo and #ARGV >= first then
  is_solo = call('HINCRBY', P .. 'host:' .. host, 'solo', -1) > 0
  call('HDEL', P .. 'host:' .. host, 'suspect', is_solo and 'suspect' or 'solo')
end
if token == '' then schedule(host) end
return ARGV[4] == '0' and {} or peek(host, ARGV[4], is_solo)
