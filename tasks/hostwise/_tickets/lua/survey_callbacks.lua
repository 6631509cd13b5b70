-- Notes that these apps have a worker, and forgets the addresses that have no callback left.
-- Returns {the addresses that have a callback due, {app, time since it had a worker, ...}}.
-- rest: own_apps
for _, app in ipairs(own_apps) do call('HSET', P .. 'apps', app, now) end
local due, apps = {}, call('HGETALL', P .. 'apps')
for i = 2, #apps, 2 do apps[i] = now - apps[i] end
for _, address in ipairs({'', unpack(call('SMEMBERS', P .. 'addresses'))}) do
  local first = tonumber(call('ZRANGE', P .. address .. 'outbox', 0, 0, 'WITHSCORES')[2])
  if not first then
    call('SREM', P .. 'addresses', address)
  elseif first <= now then
    due[#due + 1] = address
  end
end
return {due, apps}
