-- Lets the next sweep take back the job of a process that is known to be dead.  ARGV: token.
for _, claim in ipairs(call('ZRANGE', P .. 'claims', 0, -1)) do
  if call('HGET', P .. 'claim_tokens', claim) == ARGV[1] then call('ZADD', P .. 'claims', 0, claim) end
end
