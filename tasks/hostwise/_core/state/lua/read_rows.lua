-- Reads rows from `first` on. Returns 'deleted', {rows}, or {for each its revised row or nil, the segment that starts
-- at or before the first, where the next one or the log starts}. Rows that have all expired leave a gap between segments.
-- args: crawl, first:number, wanted:number
-- include: rows
if crawl_state(crawl) == 'deleted' then return 'deleted' end
local filed, numbers = count_rows(crawl), {}
if first >= filed then return {call('LRANGE', P .. 'log:' .. crawl, first - filed, first - filed + wanted - 1)} end
for i = 1, wanted do numbers[i] = first + i - 1 end
local following = call('ZRANGE', P .. 'segments:' .. crawl, '(' .. first, '+inf', 'BYSCORE', 'LIMIT', 0, 1, 'WITHSCORES')
local revised = call('HMGET', P .. 'revised:' .. crawl, unpack(numbers))
return {revised, segment_with(crawl, first) or false, tonumber(following[2]) or filed}
