-- Notes what rendering added to a page. choose_render.lua describes the keys.
-- `addition` is a digest of a little added text. That helps only if it differs from page to page, as a banner does not.
-- Returns the positions of this crawl's pages that were left plain and should not have been.
-- args: host, kind, crawl, has_helped:flag, addition, lifetime:number
local name = host .. ':' .. kind
local lesson, positions = P .. 'lesson:' .. name, P .. 'skipped:' .. crawl .. ':' .. name
local last_addition = call('HGET', lesson, 'addition')
call('HSET', lesson, 'skipped', 0, 'checked', now, 'addition', addition)
call('PEXPIRE', lesson, lifetime)
if not (has_helped or (addition ~= '' and last_addition and addition ~= last_addition)) then
  call('HINCRBY', lesson, 'useless', 1)
  return {}
end
call('HSET', lesson, 'helped', 1, 'useless', 0)
local skipped = call('LRANGE', positions, 0, -1)
call('DEL', positions)
return skipped
