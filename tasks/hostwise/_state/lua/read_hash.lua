-- A script, so that it can share a round trip with others.  ARGV: key without its prefix.
return call('HGETALL', P .. ARGV[1])
