-- Stores what is known of an origin's robots.txt, or of the host's name.
-- site:<host>      hash, expires: origin (or 'dns') to a record
-- robots:<origin>  the compressed robots.txt, expires
-- suspended        sorted set of hosts, by the time of the next try
-- ARGV: host, field, record, lifetime, robots.txt ('' for none), wait before the next try (0 if not suspended).
-- include: gate
local host, lifetime, wait = ARGV[1], tonumber(ARGV[4]), tonumber(ARGV[6])
call('HSET', P .. 'site:' .. host, ARGV[2], ARGV[3])
keep_until(P .. 'site:' .. host, now + lifetime)
if ARGV[5] ~= '' then call('SET', P .. 'robots:' .. ARGV[2], ARGV[5], 'PX', lifetime) end
if wait > 0 then list_until(P .. 'suspended', host, now + wait) end
