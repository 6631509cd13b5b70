-- What a standing crawl keeps: when to visit its watched URLs next, and how its pages have changed.
-- watches:<crawl>      hash, URL id to <wait after a visit>:<a record that only Python reads>
-- visits:<crawl>       sorted set of the watched URLs that are not waiting, by when to look at them next
-- visit_heads          sorted set of crawls, by the first of those times
-- changes:<crawl>      sorted set of MessagePack arrays [number, time, kind, entry, verdict], by number
-- last_change:<crawl>  hash, URL id to <kind>:<number>:<a short hash of the body's digest>
-- old_changes:<crawl>  list of the numbers of changes that a later one of the same URL has followed
-- include: packing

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
  local ROLE, SUBREQUEST, DIGEST = 2, 5, 8  -- an entry's field and one of its values, and a verdict's field
  if (result.code ~= FETCHED and result.code ~= DEAD) or field_of(result.entry, ROLE) == SUBREQUEST then return end
  local last = call('HGET', P .. 'last_change:' .. crawl, result.id)
  local last_kind, last_number, last_digest = string.match(last or '', '^(%a+):(%d+):(%x*)$')
  local former_code = string.sub(result.former or '', 2, 2)
  local was_there = last and last_kind ~= 'gone' or not last and (former_code == FETCHED or former_code == NOT_MODIFIED)

  local kind, digest = 'gone', ''
  if result.code == FETCHED then
    kind = was_there and 'changed' or 'new'
    digest = string.sub(redis.sha1hex(field_of(result.verdict, DIGEST) or ''), 1, 8)
  end
  -- A page that was fetched in full on request may be the same.
  if digest == last_digest or (kind == 'gone' and not was_there and not is_watched) then return end

  local changes, old = P .. 'changes:' .. crawl, P .. 'old_changes:' .. crawl
  local number = call('HINCRBY', P .. 'crawl:' .. crawl, 'changes', 1)
  local pack = cmsgpack.pack
  call('ZADD', changes, number, packed_array(pack(number), pack(now), pack(kind), result.entry, result.verdict))
  call('HSET', P .. 'last_change:' .. crawl, result.id, kind .. ':' .. number .. ':' .. digest)
  if last and call('RPUSH', old, last_number) > history then
    for _, dropped in ipairs(call('LPOP', old, math.min(call('LLEN', old) - history, 10))) do
      call('ZREMRANGEBYSCORE', changes, dropped, dropped)
    end
  end
end
