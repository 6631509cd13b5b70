-- Sets a pattern's rule, and starts a new revision. A value left out stays as it was, unless the rule is replaced.
-- args: pattern, delay:optional, connections:optional, replace:flag
local key = P .. 'host_rules'
local old_delay, old_connections = string.match(not replace and call('HGET', key, pattern) or ',', '(.*),(.*)')
local values = (delay or old_delay) .. ',' .. (connections or old_connections)
if values == ',' then call('HDEL', key, pattern) else call('HSET', key, pattern, values) end
-- Going by the clock, a Redis that lost its data does not repeat a revision that a reader still holds.
local revision = tonumber(call('GET', P .. 'host_rules_revision')) or 0
call('SET', P .. 'host_rules_revision', math.max(revision + 1, now))
