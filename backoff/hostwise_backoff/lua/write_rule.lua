-- Sets a pattern's rule, and starts a new revision. An empty value stays as it was, unless the rule is replaced.
local pattern, delay, connections, replace = ARGV[1], ARGV[2], ARGV[3], ARGV[4] == '1'
local key = P .. 'host_rules'
local old_delay, old_connections = string.match(not replace and call('HGET', key, pattern) or ',', '(.*),(.*)')
local values = (delay ~= '' and delay or old_delay) .. ',' .. (connections ~= '' and connections or old_connections)
if values == ',' then call('HDEL', key, pattern) else call('HSET', key, pattern, values) end
-- Going by the clock, a Redis that lost its data does not repeat a revision that a reader still holds.
local revision = tonumber(call('GET', P .. 'host_rules_revision')) or 0
call('SET', P .. 'host_rules_revision', math.max(revision + 1, now))
