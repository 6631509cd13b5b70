-- News goes to the outbox in the very script that makes it true. outbox.py reads it.

local function post_news(item)
  call('ZADD', P .. 'outbox', now, item)
  has_news = true
end

table.insert(on_result, function(crawl, results)
  local awaited = P .. 'awaited:' .. crawl
  for _, result in ipairs(call('EXISTS', awaited) == 1 and results or {}) do
    if call('SREM', awaited, result.id) == 1 then
      local waiters = P .. 'waiters:' .. crawl .. ':' .. result.id
      for _, waiter in ipairs(call('HVALS', waiters)) do post_news('ended ' .. #waiter .. ' ' .. waiter .. result.row) end
      call('DEL', waiters)
    end
  end
end)

-- `idled` tells one end of the crawl's work from the next.
table.insert(on_idle, function(crawl)
  local key = P .. 'crawl:' .. crawl
  if call('HGET', key, 'reports_idle') then post_news('idle ' .. crawl .. ' ' .. call('HINCRBY', key, 'idled', 1)) end
end)
