-- Looks through one page of a crawl's hosts for the one that is due first.
-- ARGV: crawl, cursor.  Returns {next cursor, wait (-1 if no host has work), host}.
-- include: schedule
local page = call('SSCAN', P .. 'hosts:' .. ARGV[1], ARGV[2], 'COUNT', 200)
local earliest, first
for _, host in ipairs(page[2]) do
  local due = next_due(host, ARGV[1])
  if due and (not earliest or due < earliest) then earliest, first = due, host end
end
return {page[1], earliest and earliest - now or -1, first or ''}
