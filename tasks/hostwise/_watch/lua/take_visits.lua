-- Finds watched URLs whose time has come, in one crawl or any. Unless they are queued or put off, they are given out
-- again after `patience`. Returns {crawl, {{id, watch, the number of its last change, its landing}, ...}}, or {}.
-- args: only_crawl:optional, limit:number, patience:number
-- include: ledger
local function take(crawl)
  local visits, taken = P .. 'visits:' .. crawl, {}
  for _, id in ipairs(call('ZRANGE', visits, '-inf', now, 'BYSCORE', 'LIMIT', 0, limit)) do
    local watch, stored = call('HGET', P .. 'watches:' .. crawl, id), seen_value(crawl, id)
    if watch and stored and not is_waiting(stored) then
      call('ZADD', visits, now + patience, id)
      local change = string.match(call('HGET', P .. 'last_change:' .. crawl, id) or '', ':(%d+):')
      taken[#taken + 1] = {id, watch, tonumber(change) or 0, call('HGET', P .. 'landings:' .. crawl, id)}
    else
      call('ZREM', visits, id)  -- its result will put it back
    end
  end
  index_visits(crawl)
  return {crawl, taken}
end

local heads = P .. 'visit_heads'
if only_crawl then
  local is_due = (tonumber(call('ZSCORE', heads, only_crawl)) or math.huge) <= now
  return is_due and crawl_state(only_crawl) == 'open' and take(only_crawl) or {}
end
for _, crawl in ipairs(call('ZRANGE', heads, '-inf', now, 'BYSCORE', 'LIMIT', 0, 100)) do
  if crawl_state(crawl) == 'open' then return take(crawl) end
  call('ZREM', heads, crawl)  -- until its controls change
end
return {}
