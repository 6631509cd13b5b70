-- Stores a crawl's description if the stored one is still the expected one. Runs on the deployment's keys.
-- crawls  hash of name to description;  crawl_names  hash of id to name
-- ARGV: name, expected description ('' for none), new description, id.  Returns 1 if it was stored.
if (call('HGET', P .. 'crawls', ARGV[1]) or '') ~= ARGV[2] then return 0 end
call('HSET', P .. 'crawls', ARGV[1], ARGV[3])
call('HSET', P .. 'crawl_names', ARGV[4], ARGV[1])
return 1
