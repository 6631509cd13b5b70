-- Records what a turn did with some URLs, and shows it the `wanted` next ones. An operator has no token.
-- A change's action is one of
--   end    `record` is the verdict, `code` its outcome's, and `stages` names the jobs to queue, with commas between.
--          If the entry holds an earlier `copy` of the page, its result keeps only `trimmed_copy`.
--   later  `record` is the new entry, and `wait` the time before it is due
--   back   `record` is the new entry, which goes to the back of its queue
-- Returns 'lease lost', or {what `peek` returns, 1 if there is news in the outbox}.
-- args: host, token:optional, commit_id, wanted:number
-- rest: changes(lane, id, action, record, code, stages, wait, mark, copy, trimmed_copy)
-- include: peek
-- include: jobs
local key = P .. 'host:' .. host
local lease, last_commit, is_solo = unpack(call('HMGET', key, 'lease', 'commit', 'solo'))
if token and lease ~= token then return 'lease lost' end

local has_marks = call('EXISTS', P .. 'dead', P .. 'exhausted') > 0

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

-- What follows from a turn's result is written in the same step: here, and at the end of `log_results`.
local function follow_up(crawl, result)
  apply_mark(result.id, result.mark)
  for stage in string.gmatch(result.stages, '[^,]+') do add_job(crawl, stage, result.position) end
end

-- Takes the changes' URLs out of their lane. Returns the changes that still apply.
local function dequeue(crawl, lane, offered)
  local ready, taken = ready_key(lane, host), {}
  for i, id in ipairs(call('LRANGE', ready, 0, #offered - 1)) do
    if id ~= offered[i].id then break end
    taken[i] = offered[i]
  end
  -- Mostly they are the head of the queue, in order. Redis allows a removal when it is out of memory, and then
  -- the rest of the script.
  if #taken > 0 then call('LTRIM', ready, #taken, -1) end
  for i = #taken + 1, #offered do
    local change = offered[i]
    local entry = waiting_entry(call('HGET', P .. 'urls:' .. crawl, change.id))
    local present_lane = entry and lane_of(crawl, entry)
    -- A URL may have been promoted while it was in hand. If it is to wait on, it keeps its new place.
    local applies = present_lane == lane or (present_lane and change.action == 'end')
    if applies and take_from_lane(present_lane, host, change.id) then taken[#taken + 1] = change end
  end
  return taken
end

-- The turn may have had the old entry. A result gets the stored one anyway, but a redirect's target would not.
local function keep_new_label(crawl, change)
  local REDIRECTED = 'R'
  if call('SREM', P .. 'relabelled:' .. crawl, change.id) == 0 then return end
  if change.code == REDIRECTED then change.action = 'back' end
  if change.action ~= 'end' then change.record = waiting_entry(call('HGET', P .. 'urls:' .. crawl, change.id)) end
end

-- The stored entry is edited, not replaced by the turn's, because it may have been promoted or relabelled meanwhile.
local function trim_copy(result)
  if result.copy == '' then return end
  local first, last = string.find(result.entry, result.copy, 1, true)
  if not first then return end
  result.entry = string.sub(result.entry, 1, first - 1) .. result.trimmed_copy .. string.sub(result.entry, last + 1)
end

local function commit_lane(lane, offered)
  local crawl, endings = crawl_of(lane), {}
  if crawl_state(crawl) == 'deleted' then return end
  local refetches = refetches_key(crawl)
  local has_refetches = token and call('EXISTS', refetches) == 1
  local has_relabelled = call('EXISTS', P .. 'relabelled:' .. crawl) == 1
  local taken = dequeue(crawl, lane, offered)
  if call('EXISTS', P .. 'sent:' .. crawl) == 1 then
    for _, change in ipairs(offered) do call('SREM', P .. 'sent:' .. crawl, change.id) end
  end
  for _, change in ipairs(taken) do
    if has_relabelled then keep_new_label(crawl, change) end
    local refetch = has_refetches and change.action == 'end' and call('HGET', refetches, change.id)
    if refetch then
      call('HDEL', refetches, change.id)
      put_in_lane(crawl, host, change.id, refetch)
    elseif change.action == 'end' then
      change.verdict, endings[#endings + 1] = change.record, change
    else
      put_in_lane(crawl, host, change.id, change.record, change.action == 'later' and now + change.wait)
    end
  end
  local results = with_entries(crawl, endings)
  for _, result in ipairs(results) do trim_copy(result) end
  finish(crawl, results)
  for _, result in ipairs(results) do follow_up(crawl, result) end
  shrink_backlog(host, #endings)
end

-- The same id means that the reply to an earlier try was lost.
if #changes > 0 and commit_id ~= last_commit then
  local run = {}
  for i, change in ipairs(changes) do
    run[#run + 1] = change
    if not changes[i + 1] or changes[i + 1].lane ~= change.lane then
      commit_lane(change.lane, run)
      run = {}
    end
  end
  if is_solo then
    is_solo = call('HINCRBY', key, 'solo', -1) > 0
    call('HDEL', key, 'suspect', is_solo and 'suspect' or 'solo')
  end
  if token then call('HSET', key, 'commit', commit_id) else schedule(host) end
end
return {wanted > 0 and peek(host, wanted, is_solo) or {}, has_posted}
