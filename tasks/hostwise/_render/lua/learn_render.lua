-- Notes what rendering added to a page. choose_render.lua describes the keys.
-- `addition` is a digest of a little added text. That helps only if it differs from page to page, as a banner does not.
-- If it helped, this crawl's pages that were left plain go to render_again.lua.
-- args: host, kind, crawl, has_helped:flag, addition, lifetime:number
local name = host .. ':' .. kind
local lesson, ids = P .. 'lesson:' .. name, P .. 'skipped:' .. crawl .. ':' .. name
local last_addition = call('HGET', lesson, 'addition')
call('HSET', lesson, 'skipped', 0, 'checked', now, 'addition', addition)
call('PEXPIRE', lesson, lifetime)
if not (has_helped or (addition ~= '' and last_addition and addition ~= last_addition)) then
  call('HINCRBY', lesson, 'useless', 1)
  return
end
call('HSET', lesson, 'helped', 1, 'useless', 0)
local skipped, again = call('LRANGE', ids, 0, -1), P .. 'render_again:' .. crawl
if #skipped > 0 then
  call('SADD', again, unpack(skipped))
  call('PEXPIRE', again, lifetime)
  call('DEL', ids)
end
