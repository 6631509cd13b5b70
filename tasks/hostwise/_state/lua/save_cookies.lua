-- Merges changed cookies into a domain's jar.
-- args: domain, lifetime:number
-- rest: cookies(name, record:optional)
local key = P .. 'cookies:' .. domain
for _, cookie in ipairs(cookies) do
  if cookie.record then call('HSET', key, cookie.name, cookie.record) else call('HDEL', key, cookie.name) end
end
call('PEXPIRE', key, lifetime)
