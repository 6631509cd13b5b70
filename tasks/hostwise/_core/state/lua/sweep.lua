-- Frees expired leases, picks the hosts that need a wake-up, and calls those whose turn in a group has come.
-- A resend waits `patience` longer than its delay. After a crash a host fetches `solo_urls` URLs singly, and hosts
-- that die again meanwhile come back within `most_spread`.
-- Up to `most_overdue` wake-ups may be out that are due, or `most_urgent` if they are for the front of the line.
-- Returns {now, hosts that could use a slot now, {host, generation, ETA, ...}, {group, host to call, ...},
-- {flow, place, ...} for the first few hosts that are still in line, and for the last of a few flows}.
-- args: horizon:number, most_overdue:number, most_urgent:number, most_etas:number, first_resend:number, longest_resend:number
-- args: patience:number, solo_urls:number, most_spread:number
-- include: schedule
-- include: groups
local wakeups = {}

local function members_of(key, from, to, limit)
  if limit <= 0 then return {} end
  return call('ZRANGE', P .. key, from, to, 'BYSCORE', 'LIMIT', 0, limit)
end

local function send(host, generation, eta, resends)
  call('ZADD', P .. 'resend', eta + math.min(first_resend * 2 ^ math.min(resends, 20), longest_resend), host)
  local n = #wakeups
  wakeups[n + 1], wakeups[n + 2], wakeups[n + 3] = host, generation, eta
end

-- In host:<host>: `accused` was being fetched at `deaths` crashes, `on_trial` marks a turn that tries it as its worker's
-- only suspect, and `guilty` that such a turn died.
local function accuse(host)
  local key = P .. 'host:' .. host
  local suspect, accused, on_trial = unpack(call('HMGET', key, 'suspect', 'accused', 'on_trial'))
  call('HDEL', key, 'suspect', 'on_trial')
  if suspect ~= accused and (suspect or on_trial) then call('HDEL', key, 'accused', 'deaths', 'guilty') end
  if not suspect then return end
  call('HSET', key, 'accused', suspect)
  call('HINCRBY', key, 'deaths', 1)
  if on_trial and suspect == accused then call('HSET', key, 'guilty', 1) end
  -- Hosts that died together would wake together, and die together again.
  local spread = tonumber(string.sub(redis.sha1hex(host .. now), 1, 6), 16) % (most_spread + 1)
  if gate_opens(host) < now + spread then set_next_start(host, now + spread, '') end
end

for _, host in ipairs(members_of('leases', '-inf', now, 500)) do
  call('ZREM', P .. 'leases', host)
  call('HDEL', P .. 'host:' .. host, 'lease')
  -- A page may have killed the worker. Fetching singly for a while shows which.
  call('HSET', P .. 'host:' .. host, 'solo', solo_urls)
  accuse(host)
  schedule(host)
end

-- A resend keeps its generation, so whichever copy arrives first starts the turn.
for _, host in ipairs(members_of('resend', '-inf', now - patience, 128)) do
  local key = P .. 'host:' .. host
  send(host, tonumber(call('HGET', key, 'generation')), now, call('HINCRBY', key, 'resends', 1))
end

local function wake(host, eta, place)
  local generation = call('HINCRBY', P .. 'totals', 'generation', 1)
  call('ZADD', P .. 'woken', eta, host)
  call('HSET', P .. 'host:' .. host, 'generation', generation, 'eta', eta, 'place', place)
  send(host, generation, eta, 0)
end

for _, host in ipairs(members_of('due', '-inf', now, 500)) do schedule(host) end

local first_in_line = {}
if call('EXISTS', RUNNABLE) == 1 then
  for out = call('ZCOUNT', P .. 'woken', '-inf', now) + 1, math.max(most_overdue, most_urgent) do
    local host, place = next_in_line(out <= most_overdue and '+inf' or 0)
    if not host then break end
    wake(host, now, place)
  end
  first_in_line = call('ZRANGE', RUNNABLE, 0, 2, 'WITHSCORES')
  for i = 1, #first_in_line, 2 do first_in_line[i] = call('HGET', P .. 'host:' .. first_in_line[i], 'flow') or '' end
  -- A crawl that stands further back may still be owed slots.
  local served = call('ZSCORE', FLOWS, 'served') or '0'
  local flows = call('ZRANGE', FLOWS, '(' .. served, '+inf', 'BYSCORE', 'LIMIT', 0, 3, 'WITHSCORES')
  for _, word in ipairs(#first_in_line > 0 and flows or {}) do first_in_line[#first_in_line + 1] = word end
end

-- A host that is woken by an ETA would get a slot before those in line, so no ETA is sent while any host is in line.
local may_send_ahead = #first_in_line == 0 and most_overdue > 0
for _, host in ipairs(may_send_ahead and members_of('due', now + 1, now + horizon, most_etas - call('ZCARD', P .. 'woken')) or {}) do
  local eta = next_due(host)
  if eta and eta <= tonumber(call('ZSCORE', P .. 'due', host)) then
    call('ZREM', P .. 'due', host)
    wake(host, eta, '')
  else
    schedule(host)
  end
end

local called = {}
for _, group in ipairs(members_of('lines', '-inf', now, 128)) do
  local host = call_next_host(group)
  if host then called[#called + 1], called[#called + 2] = group, host end
end
return {now, demand(), wakeups, called, first_in_line}
