-- Stores a crawl's description if the stored one is still the expected one. Runs on the deployment's keys.
-- Returns 1 if it was stored.
-- args: name, id, expected:optional, spec
local stored = call('HGET', P .. 'crawls', name) or nil
-- The new one means that the reply to an earlier try was lost.
if stored ~= expected and stored ~= spec then return 0 end
call('HSET', P .. 'crawls', name, spec)
call('HSET', P .. 'crawl_names', id, name)
return 1
