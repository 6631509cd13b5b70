-- A crawl's controls, and its seen set. keys.py describes every key.
-- A value of urls:<crawl> is one of
--   a pointer  FINISHED or SET_ASIDE, the outcome's code, and the number of the request's row
--   WAITING, the priority, the pointer if it has had a result, and the first half of its next row
-- A request that was set aside never got past admission, so a later offer is judged afresh.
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

-- Returns a value's pointer, or ''. If it is waiting, also its priority and where its half of a row starts.
local function parse(stored)
  local priority, pointer, start = string.match(stored or '', '^W(%-?%d+)([A-Z0-9]*)()')
  return pointer or stored or '', priority, start
end

local function is_waiting(stored)
  return stored and string.sub(stored, 1, 1) == WAITING
end

local function code_in(pointer)
  return string.sub(pointer, 2, 2)
end

local function row_in(pointer)
  return tonumber(string.sub(pointer, 3))
end
