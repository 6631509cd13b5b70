-- ARGV: host, pace ('' for none), Crawl-delay in seconds ('' to leave it), lifetime, resets.  Returns 1.
-- include: gate
local host, pace, crawl_delay = ARGV[1], ARGV[2], ARGV[3]
local gate = P .. 'gate:' .. host
-- A pace that was read before an operator dropped it must not come back.
if tonumber(ARGV[5]) >= (tonumber(call('HGET', gate, 'pace_resets')) or 0) then call('HSET', gate, 'pace', pace) end
if crawl_delay ~= '' then call('HSET', gate, 'crawl_delay', crawl_delay) end
keep_until(gate, now + ARGV[4])
list_until(P .. 'paced', host, now + call('PTTL', gate))
return 1
