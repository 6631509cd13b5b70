-- Adds to the totals, all at once, so that a histogram never disagrees with its count.  ARGV: pairs of name and increment.
for i = 1, #ARGV, 2 do call('HINCRBY', P .. 'totals', ARGV[i], ARGV[i + 1]) end
