-- Frees expired leases, picks the hosts that need a wake-up, and calls those whose turn in a group has come.
-- A resend waits `patience` longer than its delay. After a crash a host fetches `solo_urls` URLs singly, and hosts
-- that die again meanwhile come back within `most_spread`.
-- Returns {now, hosts that could use a slot now, {host, generation, ETA, ...}, {group, host to call, ...}}.
-- args: horizon:number, most_overdue:number, most_etas:number, first_resend:number, longest_resend:number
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
for _, host in ipairs(members_of('resend', '-inf', now - patience, most_overdue)) do
  local key = P .. 'host:' .. host
  send(host, tonumber(call('HGET', key, 'generation')), now, call('HINCRBY', key, 'resends', 1))
end

local function wake(host)
  local eta = next_due(host)
  if not eta or eta > tonumber(call('ZSCORE', P .. 'due', host)) and eta > now then
    schedule(host)
    return
  end
  local generation = call('HINCRBY', P .. 'totals', 'generation', 1)
  call('ZREM', P .. 'due', host)
  call('ZADD', P .. 'woken', eta, host)
  call('HSET', P .. 'host:' .. host, 'generation', generation, 'eta', eta)
  send(host, generation, eta, 0)
end

for _, host in ipairs(members_of('due', '-inf', now, most_overdue - call('ZCOUNT', P .. 'woken', '-inf', now))) do
  wake(host)
end
for _, host in ipairs(members_of('due', now + 1, now + horizon, most_etas - call('ZCARD', P .. 'woken'))) do
  wake(host)
end

local called = {}
for _, group in ipairs(members_of('lines', '-inf', now, most_overdue)) do
  local host = call_next_host(group)
  if host then called[#called + 1], called[#called + 2] = group, host end
end
return {now, demand(), wakeups, called}
