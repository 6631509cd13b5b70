-- Decides which URLs fit a crawl's page budgets. A URL that was let in once always is, so a replay costs nothing.
-- Runs on the keys of the whole deployment, since a crawl's budget spans partitions.
-- ARGV: crawl, most pages, most pages a host (0 for no limit), then pairs of id and host.
-- Returns one letter a URL: A fits, C over the crawl's budget, H over the host's.
local spent, by_host = P .. 'budget:' .. ARGV[1], P .. 'host_budget:' .. ARGV[1]
local most, most_per_host, letters = tonumber(ARGV[2]), tonumber(ARGV[3]), {}
for i = 4, #ARGV, 2 do
  local id, host, letter = ARGV[i], ARGV[i + 1], 'A'
  if call('SISMEMBER', spent, id) == 0 then
    if most > 0 and call('SCARD', spent) >= most then
      letter = 'C'
    elseif most_per_host > 0 and (tonumber(call('HGET', by_host, host)) or 0) >= most_per_host then
      letter = 'H'
    else
      call('SADD', spent, id)
      call('HINCRBY', by_host, host, 1)
    end
  end
  letters[#letters + 1] = letter
end
return table.concat(letters)
