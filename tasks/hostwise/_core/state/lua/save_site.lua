-- Stores what is known of an origin's robots.txt, or of the host's name.
-- args: host, field, record, lifetime:number, robots_txt:optional, suspended_for:number
-- include: gate
call('HSET', P .. 'site:' .. host, field, record)
keep_until(P .. 'site:' .. host, now + lifetime)
if robots_txt then call('SET', P .. 'robots:' .. field, robots_txt, 'PX', lifetime) end
if suspended_for > 0 then list_until(P .. 'suspended', host, now + suspended_for) end
