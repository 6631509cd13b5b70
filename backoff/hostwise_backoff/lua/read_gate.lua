-- ARGV: host.  Returns {now, block, pace, crawl delay, next start}.
-- include: gate
return gate_fields(ARGV[1])
