-- Merges changes into one of a crawl's jars, unless the crawl is deleted or the jar's `credentials` are forgotten.
-- jar:<crawl>:<name>  hash, expires: cookies, and a login. The name is a registered domain, or an authorized origin.
-- args: crawl, name, credentials:optional, lifetime:number
-- rest: fields(name, record:optional)
-- include: gate
if call('EXISTS', P .. 'crawl:' .. crawl) == 0 then return end
if credentials and call('HGET', P .. 'credentials:' .. crawl, name) ~= credentials then return end
local key = P .. 'jar:' .. crawl .. ':' .. name
for _, field in ipairs(fields) do
  if field.record then call('HSET', key, field.name, field.record) else call('HDEL', key, field.name) end
end
call('PEXPIREAT', key, now + lifetime)
list_until(P .. 'jars:' .. crawl, name, now + lifetime)
