-- Decides which URLs fit a crawl's page budgets. A URL that was let in once always is, so a replay costs nothing.
-- Runs on the keys of the whole deployment, since a crawl's budget spans partitions.
-- Returns a letter of `Ruling` in frontier.py for each URL.
-- args: crawl, most:number, most_per_host:number
-- rest: pages(id, host)
local ACCEPTED, OVER_BUDGET, OVER_HOST_BUDGET = 'A', 'C', 'H'
local spent, by_host, rulings = P .. 'budget:' .. crawl, P .. 'host_budget:' .. crawl, {}
for i, page in ipairs(pages) do
  local id, host, ruling = page.id, page.host, ACCEPTED
  if call('SISMEMBER', spent, id) == 0 then
    if most and call('SCARD', spent) >= most then
      ruling = OVER_BUDGET
    elseif most_per_host and (tonumber(call('HGET', by_host, host)) or 0) >= most_per_host then
      ruling = OVER_HOST_BUDGET
    else
      call('SADD', spent, id)
      call('HINCRBY', by_host, host, 1)
    end
  end
  rulings[i] = ruling
end
return table.concat(rulings)
