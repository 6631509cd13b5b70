-- A crawl's page budgets, on the deployment's keys, since they span partitions. They are only counters, so a
-- repeated call would count twice. To prevent that, the latest ids to take or free a place are remembered. An id's score
-- gives its order, and is odd if it has a place.
-- The including script has `crawl`.
local MOST_REMEMBERED = 20000
local counts, by_host, latest = P .. 'budget_counts:' .. crawl, P .. 'host_budget:' .. crawl, P .. 'budget_latest:' .. crawl
local pages, changes, has_forgotten = unpack(call('HMGET', counts, 'pages', 'changes', 'has_forgotten'))
pages, changes = tonumber(pages) or 0, tonumber(changes) or 0

-- For an id that may have been forgotten, this goes by `is_believed_to`, which the caller has from the request's
-- result.
local function has_place(id, is_believed_to)
  local score = call('ZSCORE', latest, id)
  if score then return score % 2 == 1 end
  return has_forgotten and is_believed_to
end

local function change_place(id, host, by)
  pages, changes = math.max(pages + by, 0), changes + 1
  if call('HINCRBY', by_host, host, by) <= 0 then call('HDEL', by_host, host) end
  if by < 0 and not has_forgotten then return call('ZREM', latest, id) end
  call('ZADD', latest, 2 * changes + math.max(by, 0), id)
end

local function save_budget()
  call('HSET', counts, 'pages', pages, 'changes', changes)
  if call('ZREMRANGEBYRANK', latest, 0, -MOST_REMEMBERED - 1) > 0 then call('HSET', counts, 'has_forgotten', 1) end
end
