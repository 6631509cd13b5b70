-- Moves places in a crawl's budget from one request to another. Either may be empty. Returns how many are now free.
-- args: crawl
-- rest: moves(from, from_host, to, to_host)
local spent, by_host, freed = P .. 'budget:' .. crawl, P .. 'host_budget:' .. crawl, 0
for _, move in ipairs(moves) do
  if move.from == '' or call('SREM', spent, move.from) == 1 then
    if move.from ~= '' then
      freed = freed + 1
      if call('HINCRBY', by_host, move.from_host, -1) <= 0 then call('HDEL', by_host, move.from_host) end
    end
    if move.to ~= '' and call('SADD', spent, move.to) == 1 then
      freed = freed - 1
      call('HINCRBY', by_host, move.to_host, 1)
    end
  end
end
return freed
