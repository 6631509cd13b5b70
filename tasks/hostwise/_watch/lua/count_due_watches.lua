-- Returns how many open crawls have a visit due.
-- include: crawl
local found = 0
for _, crawl in ipairs(call('ZRANGE', P .. 'visit_heads', '-inf', now, 'BYSCORE', 'LIMIT', 0, 1000)) do
  local is_due = call('ZCOUNT', P .. 'visits:' .. crawl, '-inf', now) > 0  -- a head may be too early
  if is_due and crawl_state(crawl) == 'open' then found = found + 1 end
end
return found
