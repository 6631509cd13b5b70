-- Callbacks that wait for their brokers, on the deployment's keys. Each address has an outbox, so that one app's
-- workers never hold up another's callbacks.

local function post_callback(address, callback)
  call('ZADD', P .. address .. 'outbox', now, callback)
  if address ~= '' then call('SADD', P .. 'addresses', address) end
end
