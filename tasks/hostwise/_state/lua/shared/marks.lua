-- The deployment's memory of failures, by URL id.
-- dead             hash of records
-- exhausted        sorted set, by the time until which peers neither send nor get the URL
-- quarantine       sorted set, by the end of the quarantine; quarantine_info is a hash of their records
-- strikes:<id>     list of the times of recent fatal failures
-- failing          sorted set, by the number of those; failing_info is a hash of their records

local function marked_until(key, id)
  return (tonumber(call('ZSCORE', P .. key, id)) or 0) > now
end

local function put_in_quarantine(id, record, duration)
  call('ZADD', P .. 'quarantine', now + duration, id)
  call('HSET', P .. 'quarantine_info', id, record)
  call('DEL', P .. 'strikes:' .. id)
  for _, ended in ipairs(call('ZRANGE', P .. 'quarantine', '-inf', now, 'BYSCORE', 'LIMIT', 0, 10)) do
    call('ZREM', P .. 'quarantine', ended)
    call('HDEL', P .. 'quarantine_info', ended)
  end
end
