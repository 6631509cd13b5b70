-- Remembers a name that has just resolved.
-- args: name, most_kept:number
call('ZADD', P .. 'witnesses', now, name)
call('ZREMRANGEBYRANK', P .. 'witnesses', 0, -most_kept - 1)
