-- Reads rows from `first` on. Returns 'deleted', {rows}, or {for each its revised row or nil, the first one's segment}.
-- args: crawl, first:number, wanted:number
-- include: rows
if crawl_state(crawl) == 'deleted' then return 'deleted' end
local filed, numbers = count_rows(crawl), {}
if first >= filed then return {call('LRANGE', P .. 'log:' .. crawl, first - filed, first - filed + wanted - 1)} end
for i = 1, wanted do numbers[i] = first + i - 1 end
return {call('HMGET', P .. 'revised:' .. crawl, unpack(numbers)), segment_with(crawl, first)}
