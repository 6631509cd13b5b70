-- Stamps an empty state with a format version and a partition count.
-- KEYS: the format key.  ARGV: version, partitions.  Returns {now, stored version, stored partitions}.
if call('EXISTS', P) == 0 then call('HSET', P, 'version', ARGV[1], 'partitions', ARGV[2]) end
local stored = call('HMGET', P, 'version', 'partitions')
return {now, tonumber(stored[1]), tonumber(stored[2]) or 0}
