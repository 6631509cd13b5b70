-- Decides which new URLs fit a crawl's page budgets. Returns a letter of `Ruling` in frontier.py for each.
-- args: crawl, most:number, most_per_host:number, most_refused:number
-- rest: offers(id, host, is_link:flag)
-- include: budget
local ACCEPTED, OVER_BUDGET, OVER_HOST_BUDGET = 'A', 'C', 'H'
local refused = P .. 'over_budget:' .. crawl
local rulings, has_refused = {}, call('EXISTS', refused) == 1
for i, offer in ipairs(offers) do
  local id, host, ruling = offer.id, offer.host, ACCEPTED
  if not has_place(id, false) then
    if most and pages >= most then
      ruling = OVER_BUDGET
    elseif most_per_host and (tonumber(call('HGET', by_host, host)) or 0) >= most_per_host then
      ruling = OVER_HOST_BUDGET
    else
      change_place(id, host, 1)
      if has_refused then call('ZREM', refused, id .. host) end
    end
  end
  if ruling ~= ACCEPTED and offer.is_link then call('ZADD', refused, now, id .. host) end
  rulings[i] = ruling
end
call('ZREMRANGEBYRANK', refused, 0, -most_refused - 1)
save_budget()
return table.concat(rulings)
