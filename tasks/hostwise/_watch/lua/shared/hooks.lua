-- A value of watches:<crawl> is <wait after a visit>:<a record that only Python reads>, and one of last_change:<crawl> is
-- <kind>:<number>:<a short hash of the body's digest>.

local function index_visits(crawl)
  local first = call('ZRANGE', P .. 'visits:' .. crawl, 0, 0, 'WITHSCORES')[2]
  if first then call('ZADD', P .. 'visit_heads', first, crawl) else call('ZREM', P .. 'visit_heads', crawl) end
end

-- Returns whether the URL is watched.
local function plan_next_visit(crawl, id)
  local watch = call('HGET', P .. 'watches:' .. crawl, id)
  if not watch then return false end
  local due = now + string.match(watch, '^%d+')
  call('ZADD', P .. 'visits:' .. crawl, due, id)
  call('ZADD', P .. 'visit_heads', 'LT', due, crawl)
  return true
end

-- Logs what a result says has happened to its page. A URL's latest change stays, and of the others the last `history`.
local function note_change(crawl, result, is_watched, history)
  local FETCHED, NOT_MODIFIED, DEAD = 'F', 'N', 'D'
  if not (result.code == FETCHED and result.digest or result.code == DEAD) or result.digest == '-' then return end
  local last = call('HGET', P .. 'last_change:' .. crawl, result.id)
  local last_kind, last_number, last_digest = string.match(last or '', '^(%a+):(%d+):(%x*)$')
  local former_code = code_in(result.former)
  local was_there = last and last_kind ~= 'gone' or not last and (former_code == FETCHED or former_code == NOT_MODIFIED)

  local kind, digest = 'gone', ''
  if result.code == FETCHED then
    kind, digest = was_there and 'changed' or 'new', string.sub(redis.sha1hex(result.digest), 1, 8)
  end
  -- A page that was fetched in full on request may be the same.
  if digest == last_digest or (kind == 'gone' and not was_there and not is_watched) then return end

  local changes, old = P .. 'changes:' .. crawl, P .. 'old_changes:' .. crawl
  local number = call('HINCRBY', P .. 'crawl:' .. crawl, 'changes', 1)
  call('ZADD', changes, number, string.format('%d %d %s ', number, now, kind) .. result.row)
  call('HSET', P .. 'last_change:' .. crawl, result.id, kind .. ':' .. number .. ':' .. digest)
  if last and call('RPUSH', old, last_number) > history then
    for _, dropped in ipairs(call('LPOP', old, math.min(call('LLEN', old) - history, 10))) do
      call('ZREMRANGEBYSCORE', changes, dropped, dropped)
    end
  end
end

table.insert(on_result, function(crawl, results)
  local history = tonumber((select(5, controls_of(crawl))))
  for _, result in ipairs(history and results or {}) do
    note_change(crawl, result, plan_next_visit(crawl, result.id), history)
  end
end)

table.insert(on_controls, index_visits)

table.insert(needs, function(crawl, id)
  return call('HEXISTS', P .. 'watches:' .. crawl, id) == 1 and 'request' or nil
end)

table.insert(on_expiry, function(crawl, id) call('HDEL', P .. 'last_change:' .. crawl, id) end)
