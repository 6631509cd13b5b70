-- Stores or removes watches, each only if it is still the expected one. With a `due`, the URL is looked at then.
-- Returns the ids of those that had changed meanwhile.
-- args: crawl
-- rest: edits(id, expected:optional, watch:optional, due:number)
-- include: ledger
if crawl_state(crawl) == 'deleted' then return {} end
local watches, visits, changed = P .. 'watches:' .. crawl, P .. 'visits:' .. crawl, {}
for _, edit in ipairs(edits) do
  local stored = call('HGET', watches, edit.id) or nil
  -- The new one means that the reply to an earlier try was lost.
  if stored ~= edit.expected and stored ~= edit.watch then
    changed[#changed + 1] = edit.id
  elseif edit.watch then
    call('HSET', watches, edit.id, edit.watch)
    if edit.due then call('ZADD', visits, edit.due, edit.id) end
  else
    call('HDEL', watches, edit.id)
    call('ZREM', visits, edit.id)
  end
end
call('HSET', P .. 'crawl:' .. crawl, 'watched', call('HLEN', watches))
index_visits(crawl)
return changed
