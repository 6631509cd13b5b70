-- Says whether a page of some kind is rendered under `--render auto`. Returns a value of `Choice` in lessons.py.
-- lesson:<host>:<kind>   hash, expires. useless: renders in a row that added nothing; helped: set once one has;
--                        skipped: pages left plain since the last render; checked: when that was; addition: see learn_render.lua
-- args: host, kind, crawl, id, probes_needed:number, useless_to_stop:number, check_every:number
-- args: check_after:number, allowed:number, most_skipped:number, lifetime:number
local name = host .. ':' .. kind
local lesson, probes, page = P .. 'lesson:' .. name, P .. 'probes:' .. name, crawl .. ':' .. id
local useless, helped, skipped, checked = unpack(call('HMGET', lesson, 'useless', 'helped', 'skipped', 'checked'))
useless, skipped = tonumber(useless) or 0, tonumber(skipped) or 0
if helped and useless < useless_to_stop then return 'needed' end

call('ZREM', probes, page)
call('ZREMRANGEBYSCORE', probes, '-inf', now)
local under_way = call('ZCARD', probes)
local function begin(choice)
  call('ZADD', probes, now + allowed, page)
  call('PEXPIRE', probes, allowed)
  return choice
end

if useless < probes_needed then return useless + under_way < probes_needed and begin('probe') or 'wait' end
if under_way == 0 and (skipped >= check_every or now - checked >= check_after) then return begin('check') end

local ids = P .. 'skipped:' .. crawl .. ':' .. name
call('HINCRBY', lesson, 'skipped', 1)
call('LPUSH', ids, id)
call('LTRIM', ids, 0, most_skipped - 1)
call('PEXPIRE', ids, lifetime)
return 'plain'
