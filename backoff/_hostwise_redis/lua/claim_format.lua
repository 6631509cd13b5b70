-- Stamps an empty state with a format version and a partition count.
-- Its key is the format's, not a prefix. Returns {now, stored version, stored partitions}.
-- args: version, partitions
if call('EXISTS', P) == 0 then call('HSET', P, 'version', version, 'partitions', partitions) end
local stored = call('HMGET', P, 'version', 'partitions')
return {now, tonumber(stored[1]), tonumber(stored[2]) or 0}
