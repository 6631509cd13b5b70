-- ARGV: key without its prefix, token.
if call('GET', P .. ARGV[1]) == ARGV[2] then call('DEL', P .. ARGV[1]) end
