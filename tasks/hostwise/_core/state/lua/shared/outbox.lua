-- News for those outside, written by the very script that makes it true. A courier acts on it, at least once.
-- outbox                sorted set of MessagePack arrays that start with their kind, by when a courier may take them
-- awaited:<crawl>       set of the ids of waiting URLs that have tickets
-- waiters:<crawl>:<id>  hash, ticket id to a record that only Python reads
-- include: packing

-- A script that has posted says so, and its caller rings for a courier.
local has_posted = false

local function post(item)
  call('ZADD', P .. 'outbox', now, item)
  has_posted = true
end

local function tell_waiters(crawl, results)
  local awaited = P .. 'awaited:' .. crawl
  for _, result in ipairs(call('EXISTS', awaited) == 1 and results or {}) do
    if call('SREM', awaited, result.id) == 1 then
      local waiters = P .. 'waiters:' .. crawl .. ':' .. result.id
      for _, waiter in ipairs(call('HVALS', waiters)) do
        post(packed_array(cmsgpack.pack('ended'), waiter, result.entry, result.verdict))
      end
      call('DEL', waiters)
    end
  end
end
