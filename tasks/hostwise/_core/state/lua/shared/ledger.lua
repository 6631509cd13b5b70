-- A crawl's account of its URLs in this partition. <crawl> is the crawl's id.
-- crawl:<crawl>    hash of controls: revision, paused, halted, halted:<handler>, resumed:<halt flag>, closes_at,
--                  closing (a verdict), reports_idle, history; and of counters: waiting, jobs, idled, changes,
--                  n:<outcome code>, and for the log, logged, rewritten, superseded, frozen and archived
-- urls:<crawl>     hash, URL id to WAITING .. entry, or to FINISHED or SET_ASIDE .. outcome code .. place in the log
-- former:<crawl>   hash, the id of each URL that is waiting again, to what urls:<crawl> had before
-- log:<crawl>      list of results, each the MessagePack pair [entry, verdict]. Its head moves to files.
-- log_lengths      sorted set of the crawls whose log has grown, by its length
-- unfinished       hash, each crawl that has waiting URLs or jobs, to its waiting URLs
-- include: outbox
-- include: standing

-- A URL that was set aside never got past admission, so a later offer is judged afresh.
local WAITING, FINISHED, SET_ASIDE = 'W', 'F', 'S'
local EXPIRED = 'E'  -- the outcome's code

local known_controls = {}
local function controls_of(crawl)
  known_controls[crawl] = known_controls[crawl]
    or call('HMGET', P .. 'crawl:' .. crawl, 'revision', 'paused', 'halted', 'closes_at', 'history')
  return unpack(known_controls[crawl])
end

-- Returns 'deleted', 'closed', 'held', or 'open' and the crawl's revision.
local function crawl_state(crawl)
  local revision, paused, halted, closes_at = controls_of(crawl)
  if not revision then return 'deleted' end
  if closes_at and tonumber(closes_at) <= now then return 'closed' end
  if paused or halted then return 'held' end
  return 'open', revision
end

-- A hash, URL id to the entry with which a waiting URL is queued again once it has been fetched.
local function refetches_key(crawl)
  return P .. 'encores:' .. crawl
end

-- The entry in a value of urls:<crawl>, if the URL is waiting.
local function waiting_entry(stored)
  return stored and string.sub(stored, 1, 1) == WAITING and string.sub(stored, 2)
end

-- The place in the log that a value of urls:<crawl> names, if the URL is not waiting.
local function place_of(stored)
  return tonumber(string.sub(stored, 3))
end

-- headers:<crawl>  hash, request id to its own headers, which are secret and so no part of its entry
local function keep_headers(crawl, id, headers, is_known)
  local KEPT = '='
  if headers == '' then return is_known and call('HDEL', P .. 'headers:' .. crawl, id) end
  if headers ~= KEPT then call('HSET', P .. 'headers:' .. crawl, id, headers) end
end

-- Notes whether the crawl has work left here. `idled` tells one end of its work from the next.
local function take_stock(crawl)
  local key = P .. 'crawl:' .. crawl
  local waiting, jobs, reports_idle = unpack(call('HMGET', key, 'waiting', 'jobs', 'reports_idle'))
  if (tonumber(waiting) or 0) + (tonumber(jobs) or 0) > 0 then
    call('HSET', P .. 'unfinished', crawl, waiting or 0)
  else
    call('HDEL', P .. 'unfinished', crawl)
    if reports_idle then post(cmsgpack.pack({'idle', crawl, call('HINCRBY', key, 'idled', 1)})) end
  end
end

local function count(crawl, counter, by)
  local total = call('HINCRBY', P .. 'crawl:' .. crawl, counter, by)
  if counter == 'waiting' and total > 0 then
    call('HSET', P .. 'unfinished', crawl, total)
  elseif (counter == 'waiting' or counter == 'jobs') and by ~= 0 and (total == 0 or total == by) then
    take_stock(crawl)
  end
  return total
end

local function has_job(crawl, position)
  for _, stage in ipairs(call('SMEMBERS', P .. 'job_stages')) do
    local queue = crawl .. ':' .. stage
    if call('ZSCORE', P .. 'jobs:' .. queue, position) then return true end
    if call('HEXISTS', P .. 'claim_tokens', queue .. ':' .. position) == 1 then return true end
  end
  return false
end

-- Puts a URL's new result in the place of its former one, so that a crawl which runs for ever does not grow.
-- That is not possible if the former one is in a file, or a handler has yet to get it.
local function rewrite_former(crawl, result, record)
  result.former = call('HGET', P .. 'former:' .. crawl, result.id)
  if not result.former then return end
  call('HDEL', P .. 'former:' .. crawl, result.id)
  local archived, frozen = unpack(call('HMGET', P .. 'crawl:' .. crawl, 'archived', 'frozen'))
  local position, first = place_of(result.former), tonumber(archived) or 0
  if position < math.max(first, tonumber(frozen) or 0) or has_job(crawl, position) then
    count(crawl, 'superseded', 1)
  else
    call('LSET', P .. 'log:' .. crawl, position - first, record)
    count(crawl, 'rewritten', 1)
    return position
  end
end

-- Every result passes through here. Each is a table of id, code, entry and verdict, and gains its `position`.
local function log_results(crawl, kind, results)
  local has_formers = call('EXISTS', P .. 'former:' .. crawl) == 1
  local next_position = tonumber(call('HGET', P .. 'crawl:' .. crawl, 'logged')) or 0
  local appended, pointers, by_code = {}, {}, {}
  for i, result in ipairs(results) do
    local record = packed_array(result.entry, result.verdict)
    result.position = has_formers and rewrite_former(crawl, result, record)
    if not result.position then result.position, appended[#appended + 1] = next_position + #appended, record end
    pointers[2 * i - 1], pointers[2 * i] = result.id, kind .. result.code .. result.position
    by_code[result.code] = (by_code[result.code] or 0) + 1
  end
  if #appended > 0 then
    count(crawl, 'logged', #appended)
    call('ZADD', P .. 'log_lengths', call('RPUSH', P .. 'log:' .. crawl, unpack(appended)), crawl)
  end
  call('HSET', P .. 'urls:' .. crawl, unpack(pointers))
  for code, n in pairs(by_code) do
    count(crawl, 'n:' .. code, n)
    call('HINCRBY', P .. 'totals', 'n:' .. code, n)
  end

  -- What follows from any result: tickets hear of it, and a standing crawl plans the next visit and logs the change.
  tell_waiters(crawl, results)
  local history = tonumber((select(5, controls_of(crawl))))
  for _, result in ipairs(history and results or {}) do
    note_change(crawl, result, plan_next_visit(crawl, result.id), history)
  end
end

-- Gives each result the entry with which its URL waits. Returns those whose URL does.
local function with_entries(crawl, results)
  local ids, found = {}, {}
  for i, result in ipairs(results) do ids[i] = result.id end
  for i, stored in ipairs(#ids > 0 and call('HMGET', P .. 'urls:' .. crawl, unpack(ids)) or {}) do
    results[i].entry = waiting_entry(stored)
    if results[i].entry then found[#found + 1] = results[i] end
  end
  return found
end

local function finish(crawl, results)
  if #results == 0 then return end
  log_results(crawl, FINISHED, results)
  count(crawl, 'waiting', -#results)
end

local function set_aside(crawl, results)
  log_results(crawl, SET_ASIDE, results)
  take_stock(crawl)
end
