-- Offers URLs to a crawl. Those of one host and priority come together. `path` is empty unless variants are counted.
-- A `refresh` is noted, with the time when it began, until it is over.
-- Returns 'deleted', or {a letter of `Ruling` in frontier.py for each URL, 1 if a host now needs a wake-up,
-- 1 if there is news}. A dry run changes nothing.
-- A request's own `headers` are empty if it has none, and KEPT if they are stored already.
-- args: crawl, offered_by, call_id:optional, is_dry_run:flag, to_front:flag, most_variants:number
-- args: ignores_marks:flag, ignores_dead:flag, refresh:optional
-- rest: offers(host, priority, id, half, path, not_before, headers)
-- include: schedule
-- include: ledger
-- include: marks
local ACCEPTED, DUPLICATE, PROMOTABLE, MARKED, TOO_MANY_VARIANTS = 'A', '=', 'P', 'M', 'V'
local CLOSED = EXPIRED  -- also the code of its outcome
local SHORT_LANE, MOST_PATHS = 4, 2000
local state = crawl_state(crawl)
if state == 'deleted' then return 'deleted' end

local urls, variants = P .. 'urls:' .. crawl, P .. 'variants:' .. crawl
local is_repeat = offered_by == 'again'
local has_mark = not is_repeat and not ignores_marks and mark_finder(crawl, ignores_dead)
local closing = state == 'closed' and call('HGET', P .. 'crawl:' .. crawl, 'closing')

local variants_of = {}
local function count_variant(path)
  variants_of[path] = (variants_of[path] or tonumber(call('HGET', variants, path)) or 0) + 1
  return variants_of[path]
end

local function judge(offer, stored)
  local is_taken = stored and (is_waiting(stored) or string.sub(stored, 1, 1) == FINISHED and not is_repeat)
  -- Callers and peers are told that a URL is dead even if this crawl knows it. A page need not be.
  if is_taken and offered_by == 'page' then return DUPLICATE end
  if has_mark and (has_mark(offer.id) or offered_by == 'peer' and marked_until('exhausted', offer.id)) then return MARKED end
  if is_taken then
    local _, priority = parse(stored)
    return priority and not is_repeat and tonumber(priority) < tonumber(offer.priority) and PROMOTABLE or DUPLICATE
  end
  if state == 'closed' then return CLOSED end
  if offer.path ~= '' and count_variant(offer.path) > most_variants then return TOO_MANY_VARIANTS end
  return ACCEPTED
end

-- Queues the accepted offers of one lane. Returns true if their host now needs a wake-up.
local function queue(accepted)
  local host, lane, ids = accepted[1].host, crawl .. '/' .. accepted[1].priority, {}
  for _, offer in ipairs(accepted) do
    if (tonumber(offer.not_before) or 0) > now then
      call('ZADD', later_key(lane, host), offer.not_before, offer.id)
    else
      ids[#ids + 1] = offer.id
    end
  end
  call('ZINCRBY', P .. 'backlog', #accepted, host)
  local length = #ids > 0 and call(to_front and 'LPUSH' or 'RPUSH', ready_key(lane, host), unpack(ids)) or 0
  if length > SHORT_LANE and not is_ticket_lane(lane) then
    call('ZINCRBY', P .. 'tails', length - #ids > SHORT_LANE and #ids or length, lane .. ':' .. host)
  end
  if length > #ids then return false end  -- a lane that had URLs ready is in the schedule already
  activate(lane, host)
  call('SADD', P .. 'hosts:' .. crawl, host)
  return schedule(host, lane)
end

-- A large crawl forgets paths that are far from their limit, or it would keep a count for most of its URLs.
local function save_variants()
  if next(variants_of) and call('HLEN', variants) > MOST_PATHS then
    local sample = call('HRANDFIELD', variants, 2 * #offers, 'WITHVALUES')
    for i = 1, #sample, 2 do
      if tonumber(sample[i + 1]) < most_variants / 100 then call('HDEL', variants, sample[i]) end
    end
  end
  for path, number in pairs(variants_of) do call('HSET', variants, path, number) end
end

-- The offers' values in the seen set, by id.
local function read_stored()
  local ids, by_id = {}, {}
  for i, offer in ipairs(offers) do ids[i] = offer.id end
  for i, stored in ipairs(read_seen(crawl, ids)) do by_id[ids[i]] = stored end
  return by_id
end

local function admit()
  local stored_for, written, rulings, accepted, needs_wakeup = read_stored(), {}, {}, {}, false
  for i, offer in ipairs(offers) do
    local stored = stored_for[offer.id]
    local ruling = judge(offer, stored)
    if ruling == ACCEPTED then
      if stored then count(crawl, 'n:' .. code_in(stored), -1) end
      keep_headers(crawl, offer.id, offer.headers, stored)
      stored_for[offer.id] = WAITING .. offer.priority .. (stored or '') .. offer.half
      written[#written + 1], written[#written + 2] = offer.id, stored_for[offer.id]
      accepted[#accepted + 1] = offer
    elseif ruling == CLOSED and not stored then
      keep_headers(crawl, offer.id, offer.headers)
      set_aside(crawl, offer.id, ruling, offer.half .. closing)
      stored_for[offer.id] = call('HGET', urls, offer.id)
    end
    rulings[i] = ruling

    local following = offers[i + 1]
    if #accepted > 0 and not (following and following.host == offer.host and following.priority == offer.priority) then
      needs_wakeup = queue(accepted) or needs_wakeup
      accepted = {}
    end
  end
  if #written > 0 then
    call('HSET', urls, unpack(written))
    count(crawl, 'waiting', #written / 2)
  end
  if refresh and state ~= 'closed' then call('HSET', P .. 'crawl:' .. crawl, 'refresh', refresh) end
  save_variants()
  return {table.concat(rulings), needs_wakeup, has_news}
end

if not is_dry_run then return once(call_id, admit) end
local stored_for, rulings, ruling_of = read_stored(), {}, {}
for i, offer in ipairs(offers) do
  rulings[i] = ruling_of[offer.id] or judge(offer, stored_for[offer.id])
  ruling_of[offer.id] = rulings[i]
end
return {table.concat(rulings), false, false}
