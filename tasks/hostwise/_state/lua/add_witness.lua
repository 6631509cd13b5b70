-- Remembers a name that has just resolved.  ARGV: name, how many to keep.
call('ZADD', P .. 'witnesses', now, ARGV[1])
call('ZREMRANGEBYRANK', P .. 'witnesses', 0, -ARGV[2] - 1)
