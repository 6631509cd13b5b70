-- A crawl's account of its URLs in this partition. <crawl> is the crawl's id.
-- crawl:<crawl>  hash: revision, paused, halted, halted:<handler>, closes_at, closing (a verdict),
--                and the counters waiting, logged, archived, superseded, jobs, n:<outcome code>
-- urls:<crawl>   hash, URL id to one of
--                  W<entry>           waiting
--                  F<code><position>  finished; <position> is its result's place in the log
--                  S<code><position>  set aside at admission, so a later offer is judged afresh
-- encores:<crawl>  hash, URL id to the entry with which a waiting URL is queued once more
-- log:<crawl>    list of results, each the MessagePack pair [entry, verdict]. Its head moves to files.

local flags_of = {}
local function crawl_state(crawl)
  local flags = flags_of[crawl] or call('HMGET', P .. 'crawl:' .. crawl, 'revision', 'paused', 'halted', 'closes_at')
  flags_of[crawl] = flags
  if not flags[1] then return 'deleted' end
  if flags[4] and tonumber(flags[4]) <= now then return 'closed' end
  if flags[2] or flags[3] then return 'held' end
  return 'open', flags[1]
end

local function count(crawl, counter, by)
  return call('HINCRBY', P .. 'crawl:' .. crawl, counter, by)
end

-- Each result is {id, outcome code, entry, verdict}. Returns the position of the first.
local function log_results(crawl, state, results)
  local first = count(crawl, 'logged', #results) - #results
  local records, pointers, by_code = {}, {}, {}
  for i, result in ipairs(results) do
    local code = result[2]
    records[i] = '\146' .. result[3] .. result[4]
    pointers[2 * i - 1], pointers[2 * i] = result[1], state .. code .. (first + i - 1)
    by_code[code] = (by_code[code] or 0) + 1
  end
  call('RPUSH', P .. 'log:' .. crawl, unpack(records))
  call('HSET', P .. 'urls:' .. crawl, unpack(pointers))
  for code, n in pairs(by_code) do
    count(crawl, 'n:' .. code, n)
    call('HINCRBY', P .. 'totals', 'n:' .. code, n)
  end
  return first
end

-- Gives waiting URLs their results, each {id, outcome code, nil, verdict}. Returns the position of the first.
local function finish(crawl, results)
  local ids = {}
  for i, result in ipairs(results) do ids[i] = result[1] end
  for i, waiting in ipairs(call('HMGET', P .. 'urls:' .. crawl, unpack(ids))) do
    results[i][3] = string.sub(waiting, 2)
  end
  count(crawl, 'waiting', -#results)
  return log_results(crawl, 'F', results)
end
