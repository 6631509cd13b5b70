-- Records what a turn did with some URLs, and shows it the `wanted` next ones. An operator has no token.
-- A change applies only if the URL's value is still the one that the turn has `seen`. Its action is one of
--   end    `record` is its row, and `code` its outcome's. `stages`, `news` and `before` are for hooks.
--   later  `record` is the first half of its next row, and `wait` the time before it is due
--   back   the same, for a URL that goes to the back of its queue
-- Returns 'lease lost', or {what `peek` returns, 1 if there is news, the numbers of the changes whose
-- URLs were edited meanwhile, the crawls in `tally` that are deleted}.
-- `tally` is a list of words, three for each count: a crawl, one of its counters, and the amount to add.
-- args: host, token:optional, commit_id, wanted:number, tally
-- rest: changes(lane, id, seen, action, record, code, wait, mark, stages, news, before)
-- include: reserve
-- include: peek
-- include: ledger
local key = P .. 'host:' .. host
local lease, last_commit, is_solo = unpack(call('HMGET', key, 'lease', 'commit', 'solo'))
if token and lease ~= token then return 'lease lost' end

local is_repeat = commit_id == last_commit  -- the reply to an earlier try was lost
local has_marks, edited = call('EXISTS', P .. 'dead', P .. 'exhausted') > 0, {}

-- A mark is one of these letters, and then a dead URL's record or the time for which one is exhausted.
local function apply_mark(id, mark)
  local ALIVE, DEAD, EXHAUSTED = 'A', 'D', 'X'
  local kind = string.sub(mark, 1, 1)
  if kind == ALIVE and has_marks then
    call('HDEL', P .. 'dead', id)
    call('ZREM', P .. 'exhausted', id)
  elseif kind == DEAD then
    call('HSET', P .. 'dead', id, string.sub(mark, 2))
  elseif kind == EXHAUSTED then
    call('ZADD', P .. 'exhausted', now + string.sub(mark, 2), id)
    call('ZREMRANGEBYSCORE', P .. 'exhausted', '-inf', now)
  end
end

local function unedited(crawl, offered)
  local ids, found = {}, {}
  for i, change in ipairs(offered) do ids[i] = change.id end
  for i, stored in ipairs(read_seen(crawl, ids)) do
    if is_as_seen(stored, offered[i].seen) then
      found[#found + 1] = offered[i]
    elseif is_waiting(stored) and (offered[i].action == 'end' or not is_repeat) then
      edited[#edited + 1] = offered[i].number
    end
  end
  return found
end

local function dequeue(lane, offered)
  local ready, at_head = ready_key(lane, host), 0
  for i, id in ipairs(call('LRANGE', ready, 0, #offered - 1)) do
    if id ~= offered[i].id then break end
    at_head = i
  end
  -- Mostly they are the head of the queue, in order.
  if at_head > 0 then call('LTRIM', ready, at_head, -1) end
  for i = at_head + 1, #offered do take_from_lane(lane, host, offered[i].id) end
end

local function commit_lane(lane, offered)
  local crawl, results = crawl_of(lane), {}
  offered = crawl_state(crawl) ~= 'deleted' and unedited(crawl, offered) or {}
  if is_repeat or #offered == 0 then return end
  local has_sent = call('EXISTS', P .. 'sent:' .. crawl) == 1
  dequeue(lane, offered)
  for _, change in ipairs(offered) do
    if has_sent then call('SREM', P .. 'sent:' .. crawl, change.id) end
    local former, priority = parse(change.seen)
    if change.action == 'end' then
      change.row, change.former, results[#results + 1] = change.record, former, change
      apply_mark(change.id, change.mark)
    else
      call('HSET', P .. 'urls:' .. crawl, change.id, WAITING .. priority .. former .. change.record)
      put_in_lane(lane, host, change.id, change.action == 'later' and now + change.wait)
    end
  end
  finish(crawl, results)
  shrink_backlog(host, #results)
end

local run = {}
for i, change in ipairs(changes) do
  change.number, run[#run + 1] = i - 1, change
  if not changes[i + 1] or changes[i + 1].lane ~= change.lane then
    commit_lane(change.lane, run)
    run = {}
  end
end
local deleted = {}
for crawl, counter, amount in string.gmatch(tally, '(%S+) (%S+) (%S+) ') do
  if crawl_state(crawl) == 'deleted' then
    deleted[#deleted + 1] = crawl
  elseif not is_repeat then
    call('HINCRBY', P .. 'crawl:' .. crawl, counter, amount)
  end
end
if #changes > 0 and is_solo and not is_repeat then
  is_solo = call('HINCRBY', key, 'solo', -1) > 0
  call('HDEL', key, 'suspect', is_solo and 'suspect' or 'solo')
end
if not token then
  schedule(host)
elseif #changes > 0 or tally ~= '' then
  call('HSET', key, 'commit', commit_id)
end
return {wanted > 0 and peek(host, wanted, is_solo) or {}, has_news, edited, deleted}
