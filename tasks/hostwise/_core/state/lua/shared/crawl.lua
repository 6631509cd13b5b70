-- A crawl's controls. keys.py describes every key.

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
