-- Starts a turn without a message, on the host that is first in line for a slot.
-- Returns {host, what `grant_lease` returns}, or {} if there is none. If the reply is lost, the lease just runs out.
-- args: token, duration:number, is_urgent_only:flag
-- include: lease
if call('EXISTS', RUNNABLE) == 0 then return {} end
-- Redis refuses a script's first write when it is out of memory, so no turn starts that could not commit.
call('HINCRBY', P .. 'totals', 'taken_over', 1)
local host = next_in_line(is_urgent_only and 0 or '+inf')
return host and {host, grant_lease(host, token, duration)} or {}
