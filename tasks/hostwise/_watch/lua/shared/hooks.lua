-- A value of watches:<crawl> is <wait after a visit>:<a record that only Python reads>, and one of last_change:<crawl> is
-- <kind>:<number>:<a short hash of its news>. A change is <number> <time> <kind> <the row's length> <row><the row before>.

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

-- Logs a change if a result's news is one. `was` is the news of the page before, for a URL that has had no change yet.
-- A URL's latest change stays, and of the others the last `history`.
-- Returns nil if nothing has changed. Otherwise it returns whether `result.before` was logged as the earlier page.
local function note_change(crawl, result, was, history)
  local changes, old, key = P .. 'changes:' .. crawl, P .. 'old_changes:' .. crawl, P .. 'crawl:' .. crawl
  local last = call('HGET', P .. 'last_change:' .. crawl, result.id)
  local last_kind, last_number, last_digest = string.match(last or '', '^(%a+):(%d+):(%x*)$')
  local function short(news) return news == 'gone' and '' or string.sub(redis.sha1hex(news), 1, 8) end
  if short(result.news) == (last_digest or was and short(was)) then return end

  local was_there = last and last_kind ~= 'gone' or not last and was and was ~= 'gone'
  local kind = result.news == 'gone' and 'gone' or was_there and 'changed' or 'new'
  local logged = last and was_there and call('ZRANGE', changes, last_number, last_number, 'BYSCORE')[1]
  local length, start = string.match(logged or '', '^%d+ %d+ %a+ (%d+) ()')
  local before = logged and string.sub(logged, start, start + length - 1) or was_there and result.before or ''

  local number = call('HINCRBY', key, 'changes', 1)
  call('ZADD', changes, number, string.format('%d %d %s %d ', number, now, kind, #result.row) .. result.row .. before)
  call('HSET', P .. 'last_change:' .. crawl, result.id, kind .. ':' .. number .. ':' .. short(result.news))
  if last and call('RPUSH', old, last_number) > history then
    for _, dropped in ipairs(call('LPOP', old, math.min(call('LLEN', old) - history, 10))) do
      call('ZREMRANGEBYSCORE', changes, dropped, dropped)
    end
  end
  if call('HGET', key, 'reports_changes') then post_news('changed ' .. crawl .. ' ' .. number) end
  return not logged and before ~= ''
end

table.insert(on_result, function(crawl, results)
  local history = tonumber((select(5, controls_of(crawl))))
  for _, result in ipairs(history and results or {}) do
    local is_watched, news = plan_next_visit(crawl, result.id), result.news or ''
    local had_page = (result.before or '') ~= '' or string.find(result.former, '^F[FN]')
    -- Whoever watches a URL wants to know that it is not there, even if it never was.
    local was = had_page and 'some page' or not is_watched and 'gone' or nil
    if news ~= '' and news ~= 'left' then note_change(crawl, result, was, history) end
  end
end)

table.insert(on_controls, index_visits)

table.insert(on_write_off, plan_next_visit)

table.insert(needs, function(crawl, id)
  return call('HEXISTS', P .. 'watches:' .. crawl, id) == 1 and 'request' or nil
end)

table.insert(on_expiry, function(crawl, id)
  call('HDEL', P .. 'last_change:' .. crawl, id)
  call('HDEL', P .. 'landings:' .. crawl, id)
end)
