-- Ends some of a host's waiting URLs, in every crawl.
-- ARGV: host, token, outcome code, verdict, most URLs.  Returns how many ended.
-- include: drain
if not holds_lease(ARGV[1], ARGV[2]) then return 0 end
return drain(ARGV[1], nil, ARGV[3], ARGV[4], tonumber(ARGV[5]))
