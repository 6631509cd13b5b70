-- Ends some of a host's URLs in crawls that are closed. `expire` cannot, while the host is leased.
-- ARGV: host, token, most URLs.  Returns how many ended.
-- include: drain
local host = ARGV[1]
for _, lane in ipairs(holds_lease(host, ARGV[2]) and call('ZRANGE', P .. 'lanes:' .. host, 0, -1) or {}) do
  local crawl = crawl_of(lane)
  if crawl_state(crawl) == 'closed' then
    local ended = drain(host, crawl, 'E', call('HGET', P .. 'crawl:' .. crawl, 'closing'), tonumber(ARGV[3]))
    if ended > 0 then return ended end
  end
end
return 0
