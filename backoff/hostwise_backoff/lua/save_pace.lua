-- Stores a host's pace ('' for none) and, if given, its Crawl-delay in seconds.
-- args: host, pace, crawl_delay:optional, lifetime:number, resets:number
-- include: gate
local gate = P .. 'gate:' .. host
-- A pace that was read before an operator dropped it must not come back.
if resets >= (tonumber(call('HGET', gate, 'pace_resets')) or 0) then call('HSET', gate, 'pace', pace) end
if crawl_delay then call('HSET', gate, 'crawl_delay', crawl_delay) end
keep_until(gate, now + lifetime)
list_until(P .. 'paced', host, now + call('PTTL', gate))
return 1
