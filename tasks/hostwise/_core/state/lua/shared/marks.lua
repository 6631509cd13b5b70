-- The memory of failures, by request id. <owner> is empty for the fleet's marks, and :<crawl> for a crawl's own.

local function owner_of(crawl)
  return crawl and ':' .. crawl or ''
end

local function marked_until(key, id)
  return (tonumber(call('ZSCORE', P .. key, id)) or 0) > now
end

-- Returns a function that tells whether an id has a mark. Which requests a mark binds is for Python to say.
local function mark_finder(crawl, ignores_dead)
  local own = 'quarantine' .. owner_of(crawl)
  local has_any = call('EXISTS', P .. 'dead', P .. 'quarantine', P .. own) > 0
  return function(id)
    return has_any and (not ignores_dead and call('HEXISTS', P .. 'dead', id) == 1
      or marked_until('quarantine', id) or marked_until(own, id))
  end
end

local function put_in_quarantine(crawl, id, record, duration)
  local owner = owner_of(crawl)
  local ends, records = P .. 'quarantine' .. owner, P .. 'quarantine_info' .. owner
  call('ZADD', ends, now + duration, id)
  call('HSET', records, id, record)
  call('DEL', P .. 'strikes' .. owner .. ':' .. id)
  for _, ended in ipairs(call('ZRANGE', ends, '-inf', now, 'BYSCORE', 'LIMIT', 0, 10)) do
    call('ZREM', ends, ended)
    call('HDEL', records, ended)
  end
end
