-- The step to format 2 on the deployment's keys: `closing`, each crawl's time limit, was a hash and is a sorted set.
local key = P .. 'closing'
if call('TYPE', key).ok ~= 'hash' then return end
local limits = call('HGETALL', key)
call('DEL', key)
for i = 1, #limits, 2 do call('ZADD', key, limits[i + 1], limits[i]) end
