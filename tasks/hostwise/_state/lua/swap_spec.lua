-- Stores a crawl's description if the stored one is still the expected one. Runs on the deployment's keys.
-- crawls  hash of name to description;  crawl_names  hash of id to name
-- Returns 1 if it was stored.
-- args: name, id, expected:optional, spec
if (call('HGET', P .. 'crawls', name) or nil) ~= expected then return 0 end
call('HSET', P .. 'crawls', name, spec)
call('HSET', P .. 'crawl_names', id, name)
return 1
