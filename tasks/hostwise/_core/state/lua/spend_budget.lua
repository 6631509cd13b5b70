-- Decides which URLs fit a crawl's page budgets. One that counts already always does, so a replay costs nothing.
-- Runs on the keys of the whole deployment, since a crawl's budget spans partitions.
-- Returns a letter of `Ruling` in frontier.py for each URL.
-- args: crawl, most:number, most_per_host:number, most_remembered:number
-- rest: pages(id, host, is_link:flag)
local ACCEPTED, OVER_BUDGET, OVER_HOST_BUDGET = 'A', 'C', 'H'
local spent, by_host, refused = P .. 'budget:' .. crawl, P .. 'host_budget:' .. crawl, P .. 'over_budget:' .. crawl
local rulings, has_refused = {}, call('EXISTS', refused) == 1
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
      if has_refused then call('ZREM', refused, id .. host) end
    end
  end
  if ruling ~= ACCEPTED and page.is_link then call('ZADD', refused, now, id .. host) end
  rulings[i] = ruling
end
call('ZREMRANGEBYRANK', refused, 0, -most_remembered - 1)
return table.concat(rulings)
