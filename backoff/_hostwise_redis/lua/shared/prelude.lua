-- Starts every script. KEYS[1] is a partition's key prefix, whose hash tag keeps all derived keys in one cluster slot.
-- Times are milliseconds on Redis's clock.
local P, call = KEYS[1], redis.call
local clock = call('TIME')
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)

-- A client that loses a reply sends its call again. With a `call_id`, the repeat gets the first reply and does nothing.
-- reply:<call id>  expires
local function once(call_id, operation)
  if not call_id then return operation() end
  local key = P .. 'reply:' .. call_id
  local kept = call('GET', key)
  if kept then return cmsgpack.unpack(kept) end
  local reply = operation()
  call('SET', key, cmsgpack.pack(reply), 'EX', 120)
  return reply
end
