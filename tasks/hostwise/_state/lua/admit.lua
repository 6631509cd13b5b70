-- Offers URLs to a crawl.
-- ARGV: crawl, sender, '1' to ignore dead marks, most query variants of a path,
--       the verdict for a dead URL, the one for a quarantined URL, '1' to go to the front of the queue,
--       then for each lane of each host: host, priority, n, and n times (id, entry, path id or '').
-- The sender is 'caller', 'peer', 'page' (a link or a redirect), 'again' (queue a finished URL anew),
-- or 'once more' (the same, and queue a waiting URL anew when it has been fetched).
-- Returns nil if the crawl is deleted, else {one letter a URL, 1 if a host now needs a wake-up}:
--   A accepted, = duplicate, D dead, Q quarantined, X exhausted, V too many variants, E the crawl is closed.
-- include: schedule
-- include: marks
local crawl, sender, most_variants = ARGV[1], ARGV[2], tonumber(ARGV[4])
local is_encore = sender == 'once more'
if is_encore then sender = 'again' end
local state = crawl_state(crawl)
if state == 'deleted' then return nil end

local urls = P .. 'urls:' .. crawl
local checks_dead = sender ~= 'again' and ARGV[3] ~= '1' and call('EXISTS', P .. 'dead') == 1
local checks_quarantine = sender ~= 'again' and call('EXISTS', P .. 'quarantine') == 1
local aside = {D = ARGV[5], Q = ARGV[6], E = state == 'closed' and call('HGET', P .. 'crawl:' .. crawl, 'closing')}

local function judge(id, known, path)
  local is_taken = known == 'W' or (known == 'F' and sender ~= 'again')
  -- Callers and peers are told that a URL is dead even if this crawl knows it. A page need not be.
  if is_taken and sender == 'page' then return '=' end
  if checks_dead and call('HEXISTS', P .. 'dead', id) == 1 then return 'D' end
  if checks_quarantine and marked_until('quarantine', id) then return 'Q' end
  if sender == 'peer' and marked_until('exhausted', id) then return 'X' end
  if is_taken then return '=' end
  if state == 'closed' then return 'E' end
  if path ~= '' and call('HINCRBY', P .. 'variants:' .. crawl, path, 1) > most_variants then return 'V' end
  return 'A'
end

local letters, accepted, needs_wakeup, at = {}, 0, 0, 8
while ARGV[at] do
  local host, lane, ids = ARGV[at], crawl .. '/' .. ARGV[at + 1], {}
  local last = at + 3 * ARGV[at + 2]
  for i = at + 3, last, 3 do
    local id, entry = ARGV[i], ARGV[i + 1]
    local stored = call('HGET', urls, id)
    local letter = judge(id, stored and string.sub(stored, 1, 1), ARGV[i + 2])
    if letter == 'A' then
      if stored then
        count(crawl, 'n:' .. string.sub(stored, 2, 2), -1)
        count(crawl, 'superseded', 1)
      end
      call('HSET', urls, id, 'W' .. entry)
      ids[#ids + 1] = id
    elseif is_encore and letter == '=' then
      -- Its entry cannot just be replaced: a turn may have it in hand.
      call('HSET', P .. 'encores:' .. crawl, id, entry)
    elseif aside[letter] and not stored and (sender ~= 'peer' or letter == 'E') then
      log_results(crawl, 'S', {{id, letter, entry, aside[letter]}})
    end
    letters[#letters + 1] = letter
  end
  at = last + 3

  if #ids > 0 then
    accepted = accepted + #ids
    call('ZINCRBY', P .. 'backlog', #ids, host)
    if call(ARGV[7] == '1' and 'LPUSH' or 'RPUSH', P .. 'ready:' .. lane .. ':' .. host, unpack(ids)) == #ids then
      call('ZADD', P .. 'lanes:' .. host, 'NX', lane_rank(lane), lane)
      call('SADD', P .. 'hosts:' .. crawl, host)
      if schedule(host) then needs_wakeup = 1 end
    end
  end
end
if accepted > 0 then count(crawl, 'waiting', accepted) end
return {table.concat(letters), needs_wakeup}
