-- Returns the crawls whose log has grown to `at_least` results, each to one caller until it grows again.
-- args: at_least:number
local crawls = call('ZRANGE', P .. 'log_lengths', at_least, '+inf', 'BYSCORE', 'LIMIT', 0, 100)
if #crawls > 0 then call('ZREM', P .. 'log_lengths', unpack(crawls)) end
return crawls
