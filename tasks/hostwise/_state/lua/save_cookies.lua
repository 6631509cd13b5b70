-- Merges changed cookies into a domain's jar.  ARGV: domain, lifetime, then pairs of name and record ('' deletes).
local key = P .. 'cookies:' .. ARGV[1]
for i = 3, #ARGV, 2 do
  if ARGV[i + 1] == '' then call('HDEL', key, ARGV[i]) else call('HSET', key, ARGV[i], ARGV[i + 1]) end
end
call('PEXPIRE', key, ARGV[2])
