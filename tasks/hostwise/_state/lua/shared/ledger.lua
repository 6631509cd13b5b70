-- A crawl's account of its URLs in this partition. <crawl> is the crawl's id.
-- crawl:<crawl>  hash: revision, paused, halted, halted:<handler>, closes_at, closing (a verdict),
--                and the counters waiting, logged, archived, superseded, jobs, n:<outcome code>
-- urls:<crawl>   hash, URL id to one of
--                  W<entry>           waiting
--                  F<code><position>  finished; <position> is its result's place in the log
--                  S<code><position>  set aside at admission, so a later offer is judged afresh
-- log:<crawl>    list of results, each the MessagePack pair [entry, verdict]. Its head moves to files.

local function crawl_state(crawl)
  local flags = call('HMGET', P .. 'crawl:' .. crawl, 'revision', 'paused', 'halted', 'closes_at')
  if not flags[1] then return 'deleted' end
  if flags[4] and tonumber(flags[4]) <= now then return 'closed' end
  if flags[2] or flags[3] then return 'held' end
  return 'open', flags[1]
end

local function count(crawl, counter, by)
  return call('HINCRBY', P .. 'crawl:' .. crawl, counter, by)
end

local function log_result(crawl, id, state, code, entry, verdict)
  local position = count(crawl, 'logged', 1) - 1
  call('RPUSH', P .. 'log:' .. crawl, '\146' .. entry .. verdict)
  call('HSET', P .. 'urls:' .. crawl, id, state .. code .. position)
  count(crawl, 'n:' .. code, 1)
  call('HINCRBY', P .. 'totals', 'n:' .. code, 1)
  return position
end
