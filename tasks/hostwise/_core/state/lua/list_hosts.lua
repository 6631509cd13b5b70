-- Ranks the hosts whose name holds `search`: paused ones by how long they stay so, then by backlog, then those with
-- only a pace. It reads at most `most_read` from each index, and finds an idle host by its exact name.
-- Returns {matches, {host, rank, ...}}.
-- args: search, only_paused:flag, wanted:number, most_read:number
local indexes = {{'blocked', now + 1}, {'suspended', now + 1}, {'backlog', 1}, {'paced', now + 1}}
local listed, ranked, matches = {}, {}, 0

for i = 1, only_paused and 2 or 4 do
  local key, taken = P .. indexes[i][1], {}
  local hosts = call('ZRANGE', key, '+inf', indexes[i][2], 'BYSCORE', 'REV', 'LIMIT', 0, most_read)
  if #hosts == most_read and (tonumber(call('ZSCORE', key, search)) or 0) >= indexes[i][2] then
    table.insert(hosts, 1, search)
  end
  for _, host in ipairs(hosts) do
    if not listed[host] and string.find(host, search, 1, true) then
      listed[host], matches = true, matches + 1
      if #taken < wanted then taken[#taken + 1] = host end
    end
  end
  for from = 1, #taken, 1000 do
    for j, score in ipairs(call('ZMSCORE', key, unpack(taken, from, math.min(from + 999, #taken)))) do
      local n = #ranked
      ranked[n + 1], ranked[n + 2] = taken[from + j - 1], i == 4 and 0 or score + 0
    end
  end
end
if not only_paused and not listed[search] and call('EXISTS', P .. 'site:' .. search, P .. 'gate:' .. search) > 0 then
  matches, ranked[#ranked + 1], ranked[#ranked + 2] = matches + 1, search, 0
end
return {matches, ranked}
