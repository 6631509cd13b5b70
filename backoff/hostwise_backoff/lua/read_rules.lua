-- host_rules           hash: pattern -> '<delay>,<connections>', either of which may be empty
-- host_rules_revision  rises with every change
-- Returns 'unchanged' if the caller's revision is current, or else {revision, the rules}.
-- args: known_revision:number
local revision = tonumber(call('GET', P .. 'host_rules_revision')) or 0
if revision == known_revision then return 'unchanged' end
return {revision, call('HGETALL', P .. 'host_rules')}
