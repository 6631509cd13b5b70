-- Reads results from a position on, or finds the file that they have moved to.
-- segments:<crawl>  sorted set of descriptions of files, by first position
-- Returns {'redis', results} or {'file', description}.
-- args: crawl, position:number, wanted:number
local index = position - (tonumber(call('HGET', P .. 'crawl:' .. crawl, 'archived')) or 0)
if index >= 0 then return {'redis', call('LRANGE', P .. 'log:' .. crawl, index, index + wanted - 1)} end
return {'file', call('ZRANGE', P .. 'segments:' .. crawl, position, '-inf', 'BYSCORE', 'REV', 'LIMIT', 0, 1)[1]}
