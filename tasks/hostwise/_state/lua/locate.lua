-- Finds a waiting URL in its host's queue.
-- ARGV: host, lane, id.  Returns {not-before time or nil, URLs ahead of it or nil}.
local suffix = ARGV[2] .. ':' .. ARGV[1]
return {
  call('ZSCORE', P .. 'later:' .. suffix, ARGV[3]),
  call('LPOS', P .. 'ready:' .. suffix, ARGV[3], 'MAXLEN', 100000),
}
