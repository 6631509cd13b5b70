-- Forgets origins that a crawl was given, unless it has been given them again. Runs on the deployment's keys.
-- args: crawl, before:number
-- rest: origins
local key = P .. 'named_origins:' .. crawl
for _, origin in ipairs(origins) do
  if (tonumber(call('ZSCORE', key, origin)) or before) < before then call('ZREM', key, origin) end
end
